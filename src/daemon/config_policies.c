/* "policies", and the flags that set the default one. */
#include "daemon/loader.h"

enum {
    CAPACITY,
    REFILL,
    PERIOD,
    SHADOW,
    OVERRIDES,
    MEMBER_COUNT
};
static const char *const policy_members[] = {"capacity", "refill", "period", "shadow", "overrides"};
static const char *const limit_members[] = {"capacity", "refill", "period"};

bool note_policies(struct loader *loader, const cJSON *value, const char *name)
{
    loader->policies = value;
    return (json_is(value, cJSON_Object) && value->child) ||
           FAIL(loader->error, "%s must be an object with at least one policy", name);
}

/* Checked here too, so that the message blames the flag and not the file. */
static bool check_limit_flag(struct loader *loader, const char *name)
{
    struct rl_limit limit;
    return read_limit_members(loader->default_limit, &limit, loader->error) ||
           FAIL_IN(loader->error, "%s: ", name);
}

bool note_capacity(struct loader *loader, const cJSON *value, const char *name)
{
    loader->default_limit.capacity = value;
    return check_limit_flag(loader, name);
}

bool note_refill(struct loader *loader, const cJSON *value, const char *name)
{
    loader->default_limit.refill = value;
    return check_limit_flag(loader, name);
}

bool note_period(struct loader *loader, const cJSON *value, const char *name)
{
    loader->default_limit.period = value;
    return check_limit_flag(loader, name);
}

static struct limit_values limit_of(const cJSON *const *values)
{
    return (struct limit_values){values[CAPACITY], values[REFILL], values[PERIOD]};
}

static bool read_override(struct loader *loader, const struct policy *policy, const cJSON *override)
{
    struct settings *settings = loader->settings;
    struct text user = text_of(override->string);
    const cJSON *values[MEMBER_COUNT] = {0};
    struct rl_bucket bucket = {0};
    if (user.length < 1 || user.length > RL_MAX_KEY_BYTES)
        return FAIL(loader->error, "a user must be 1 to 1,024 bytes long");
    if (!READ_MEMBERS(loader, override, limit_members, values) ||
        !read_limit(limit_of(values), &bucket.limit, loader->error))
        return false;
    /* It could as well mean the policy's period as the usual second. */
    if (!values[PERIOD] && policy->limit.period_us != RL_SECOND && bucket.limit.parts_per_us > 0)
        return FAIL(loader->error, "period is missing: an override does not inherit the policy's");

    struct rl_key key = rl_key_make(&settings->seed, &policy->space, user.bytes, user.length);
    if (rl_table_limit(settings->overrides, &key))
        return FAIL(loader->error, "this user is repeated");
    return rl_table_put(settings->overrides, &key, &bucket) || FAIL_NO_MEMORY(loader->error);
}

static bool read_policy(struct loader *loader, struct policy *policy, const cJSON *object)
{
    const cJSON *values[MEMBER_COUNT] = {0};
    if (!check_name(loader, object->string))
        return false;
    rl_space_init(&policy->space, object->string, strlen(object->string));
    if (!READ_MEMBERS(loader, object, policy_members, values) ||
        !read_limit(limit_of(values), &policy->limit, loader->error) ||
        (values[SHADOW] && !read_bool(values[SHADOW], "shadow", &policy->shadow, loader->error)))
        return false;
    if (values[OVERRIDES] && !json_is(values[OVERRIDES], cJSON_Object))
        return FAIL(loader->error, "overrides must be an object of limits by user");

    const cJSON *override;
    cJSON_ArrayForEach (override, values[OVERRIDES]) {
        if (!read_override(loader, policy, override))
            return FAIL_IN(loader->error, "overrides.\"%.80s\": ", override->string);
        policy->has_overrides = loader->settings->has_overrides = true;
    }
    return true;
}

static bool apply_flags(struct loader *loader)
{
    struct settings *settings = loader->settings;
    struct limit_values flags = loader->default_limit;
    if (loader->policies && !flags.capacity && !flags.refill && !flags.period)
        return true;

    struct policy *policy = settings->policies;
    while (policy->space.length > 0 && strcmp(policy->space.name, DEFAULT_POLICY) != 0)
        policy++;
    if (policy->space.length == 0) {
        rl_space_init(&policy->space, DEFAULT_POLICY, strlen(DEFAULT_POLICY));
        policy->limit = (struct rl_limit){.capacity = 5, .refill = 1, .period_us = RL_SECOND};
        settings->policy_count++;
    }
    return read_limit_members(flags, &policy->limit, loader->error) &&
           work_out_rate(&policy->limit, loader->error);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct policy *)a)->space.name, ((const struct policy *)b)->space.name);
}

bool load_policies(struct loader *loader)
{
    struct settings *settings = loader->settings;
    struct policy *policies = settings->policies =
        allocate_for_each(loader, &settings->arena, loader->policies, sizeof(*policies));
    if (!policies)
        return false;
    const cJSON *object;
    cJSON_ArrayForEach (object, loader->policies) {
        if (!read_policy(loader, &policies[settings->policy_count++], object))
            return FAIL_IN(loader->error, "policies.%.80s: ", object->string);
    }
    if (!apply_flags(loader))
        return false;

    const struct policy *repeated =
        sort_and_find_repeat(policies, settings->policy_count, sizeof(*policies), compare_names);
    if (repeated)
        return FAIL(loader->error, "policies.%s is repeated", repeated->space.name);
    settings->default_policy = settings_find_policy(settings, DEFAULT_POLICY);
    return true;
}
