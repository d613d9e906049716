/* "gates", and the networks that may call them or stand in front of them. */
#include "config/loader.h"

static bool read_networks(struct loader *loader, const cJSON *list, const char *name,
                          struct networks *networks)
{
    struct network *items =
        allocate_for_each(loader, &loader->settings->arena, list, sizeof(*items));
    *networks = (struct networks){items, 0};
    for (const cJSON *item = first_of(list); items && item; item = next_of(list, item)) {
        if (!json_is(item, cJSON_String) ||
            !network_parse(json_text(item), &items[networks->count]))
            return FAIL(loader->error, "%s[%zu] must be an address, or a network like 10.0.0.0/8",
                        name, networks->count);
        networks->count++;
    }
    return items != NULL;
}

bool read_gate_callers(struct loader *loader, const cJSON *value, const char *name)
{
    return read_networks(loader, value, name, &loader->settings->gate_callers);
}

bool read_trusted_proxies(struct loader *loader, const cJSON *value, const char *name)
{
    return read_networks(loader, value, name, &loader->settings->trusted_proxies);
}

bool note_gates(struct loader *loader, const cJSON *value, const char *name)
{
    loader->gates = value;
    return json_is(value, cJSON_Object) ||
           FAIL(loader->error, "%s must be an object of gates by name", name);
}

static bool read_key(struct loader *loader, struct gate_limit *limit, const cJSON *value)
{
    struct text key = value && json_is(value, cJSON_String) ? json_text(value) : text_of("");
    if (text_is(key, "address") || text_is(key, "global")) {
        limit->key = text_is(key, "global") ? GATE_KEY_GLOBAL : GATE_KEY_ADDRESS;
        return true;
    }
    bool is_header = text_skip_prefix(&key, "header:");
    if ((!is_header && !text_skip_prefix(&key, "credential:")) || key.length == 0 ||
        strspn(key.bytes, NAME_CHARACTERS) != key.length)
        return FAIL(loader->error,
                    "key must be \"address\", \"global\", \"header:NAME\" or \"credential:NAME\"");
    limit->key = is_header ? GATE_KEY_HEADER : GATE_KEY_CREDENTIAL;
    limit->header = arena_copy(&loader->settings->arena, key);
    return limit->header || FAIL_NO_MEMORY(loader->error);
}

static bool read_gate_limit(struct loader *loader, struct gate_limit *limit, const cJSON *object)
{
    enum {
        POLICY,
        KEY
    };
    static const char *const members[] = {"policy", "key"};
    const cJSON *values[LENGTH_OF(members)] = {0};
    if (!READ_MEMBERS(loader, object, members, values))
        return false;
    limit->policy = settings_policy(loader->settings, values[POLICY], loader->error);
    return limit->policy && read_key(loader, limit, values[KEY]);
}

/* A proxy never says when a request has ended. */
static bool check_gate_policy(struct loader *loader, const struct policy *policy, size_t *buckets)
{
    size_t count = policy->members ? policy->member_count : 1;
    for (size_t i = 0; i < count; i++) {
        const struct policy *member = policy->members ? policy->members[i].policy : policy;
        if (member->limit.kind->is_lease)
            return FAIL(loader->error, "%s is a lease, which a gate could never settle",
                        member->name.text);
    }
    *buckets += count;
    return *buckets <= MAX_STEPS || FAIL(loader->error, "that makes more than 16 buckets");
}

static bool read_gate(struct loader *loader, struct gate *gate, const cJSON *object)
{
    enum {
        LIMITS,
        DENY_STATUS
    };
    static const char *const members[] = {"limits", "deny_status"};
    const cJSON *values[LENGTH_OF(members)] = {0};
    int64_t status = 429;
    if (!check_name(loader, object->string) || !READ_MEMBERS(loader, object, members, values) ||
        (values[DENY_STATUS] &&
         !read_whole(values[DENY_STATUS], "deny_status", 400, 599, &status, loader->error)))
        return false;
    const cJSON *limits = values[LIMITS];
    if (!limits || !json_is(limits, cJSON_Array) || !limits->child ||
        cJSON_GetArraySize(limits) > MAX_STEPS)
        return FAIL(loader->error, "limits must be an array of 1 to 16 limits");

    size_t buckets = 0;
    for (const cJSON *limit = limits->child; limit; limit = limit->next, gate->limit_count++) {
        struct gate_limit *read = &gate->limits[gate->limit_count];
        if (!read_gate_limit(loader, read, limit) ||
            !check_gate_policy(loader, read->policy, &buckets))
            return FAIL_IN(loader->error, "limits[%zu]: ", gate->limit_count);
    }
    gate->deny_status = (int)status;
    gate->name = arena_copy(&loader->settings->arena, text_of(object->string));
    return gate->name || FAIL_NO_MEMORY(loader->error);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct gate *)a)->name, ((const struct gate *)b)->name);
}

bool load_gates(struct loader *loader)
{
    static const struct network loopback[] = {
        {.address.s6_addr = {[10] = 0xFF, 0xFF, 127}, .prefix_bits = 104},
        {.address = IN6ADDR_LOOPBACK_INIT, .prefix_bits = 128},
    };
    struct settings *settings = loader->settings;
    if (!settings->gate_callers.items)
        settings->gate_callers = (struct networks){loopback, LENGTH_OF(loopback)};

    settings->gates =
        allocate_for_each(loader, &settings->arena, loader->gates, sizeof(struct gate));
    if (!settings->gates)
        return false;
    const cJSON *object;
    cJSON_ArrayForEach (object, loader->gates) {
        if (!read_gate(loader, &settings->gates[settings->gate_count], object))
            return FAIL_IN(loader->error, "gates.%.80s: ", object->string);
        settings->gate_count++;
    }
    const struct gate *repeated = sort_and_find_repeat(settings->gates, settings->gate_count,
                                                       sizeof(struct gate), compare_names);
    return !repeated || FAIL(loader->error, "gates.%s is repeated", repeated->name);
}
