/* "policies", and the flags that set the default one. */
#include "config/loader.h"
#include "core/kinds/bucket.h"
#include "policy/limits.h"

/* An object's members: a limit's, and then others. */
struct members {
    const char *names[MAX_MEMBER_NAMES + 8];
    const cJSON *values[MAX_MEMBER_NAMES + 8];
    struct limit_members limit;
    const cJSON *const *others;
};

static bool read_members(struct members *members, const cJSON *value, const char *const *others,
                         size_t other_count, struct arena *arena, struct error *error)
{
    *members = (struct members){0};
    size_t count = limit_member_names(members->names);
    for (size_t i = 0; i < other_count; i++)
        members->names[count + i] = others[i];
    members->limit = (struct limit_members){members->values, count};
    members->others = members->values + count;

    const cJSON *object = json_outline(arena, value, error);
    struct json_names names = {members->names, count + other_count, UINT32_MAX};
    return object && json_members(object, names, members->values, error);
}

/* Overrides. There may be millions, so they are read one at a time, and never as a tree. */

static bool has_member(struct limit_members members, const char *name)
{
    for (size_t i = 0; i < members.count; i++) {
        if (members.values[i] && strcmp(members.values[i]->string, name) == 0)
            return true;
    }
    return false;
}

static bool read_override(const struct policy *policy, const cJSON *value, struct limit *limit,
                          struct arena *scratch, struct error *error)
{
    struct members members;
    if (!read_members(&members, value, NULL, 0, scratch, error) ||
        !limit_read(members.limit, limit, error) || !limit_derive(limit, error))
        return false;
    /* It could as well mean the policy's period as the usual second. */
    if (!has_member(members.limit, "period") &&
        bucket_public_limit(&policy->limit).period_us != RL_SECOND &&
        bucket_public_limit(limit).parts_per_us > 0)
        return FAIL(error, "period is missing: an override does not inherit the policy's");
    return true;
}

static bool add_override(struct loader *loader, struct policy *policy, struct text user,
                         const cJSON *value, struct arena *scratch)
{
    struct settings *settings = loader->settings;
    struct limit limit;
    if (user.length < 1 || user.length > RL_MAX_KEY_BYTES)
        return FAIL(loader->error, "a user must be 1 to 1,024 bytes long");
    if (!read_override(policy, value, &limit, scratch, loader->error))
        return false;
    struct key key = key_make(&settings->seed, &policy->name, user.bytes, user.length);
    if (overrides_find(&policy->overrides, &key))
        return FAIL(loader->error, "this user is repeated");
    return overrides_add(&policy->overrides, &key, &limit, &loader->recent_limits,
                         &settings->arena) ||
           FAIL_NO_MEMORY(loader->error);
}

static size_t count_members(struct json_cursor cursor, struct error *unused)
{
    struct json_token token;
    size_t count = 0;
    for (; json_has_item(&cursor, count, '}', unused); count++) {
        json_scan_name(&cursor, &token, unused);
        json_scan_value(&cursor, &token, unused);
    }
    return count;
}

static bool read_overrides(struct loader *loader, struct policy *policy, const cJSON *object)
{
    struct error *error = loader->error;
    struct json_cursor cursor = json_cursor_at(json_text(object));
    if (!json_is(object, JSON_UNREAD_OBJECT) || !json_enter(&cursor, '{'))
        return FAIL(error, "overrides must be an object of limits by user");
    if (!overrides_init(&policy->overrides, count_members(cursor, error), &loader->settings->arena))
        return FAIL_NO_MEMORY(error);
    loader->settings->has_overrides |= policy->overrides.slots != NULL;

    struct arena scratch = {0};
    bool is_valid = true;
    for (size_t i = 0; is_valid && json_has_item(&cursor, i, '}', error); i++) {
        struct text user;
        cJSON value = {0};
        is_valid = json_read_name(&cursor, &scratch, &user, error) &&
                   json_read_value(&cursor, &scratch, &value, error);
        if (is_valid && !add_override(loader, policy, user, &value, &scratch))
            is_valid = FAIL_IN(error, "overrides.\"%.*s\": ", TEXT_EXCERPT(user));
        arena_reset(&scratch);
    }
    arena_finish(&scratch);
    return is_valid;
}

/* Policies. */

static bool read_policy(struct loader *loader, struct policy *policy, const cJSON *object)
{
    enum {
        SHADOW,
        OVERRIDES
    };
    static const char *const others[] = {"shadow", "overrides"};
    struct error *error = loader->error;
    struct members members;
    if (!check_name(loader, object->string))
        return false;
    policy_name_init(&policy->name, object->string, strlen(object->string));
    if (!read_members(&members, object, others, LENGTH_OF(others), &loader->scratch, error) ||
        !limit_read(members.limit, &policy->limit, error) || !limit_derive(&policy->limit, error))
        return false;
    if (members.others[SHADOW] &&
        !read_bool(members.others[SHADOW], "shadow", &policy->shadow, error))
        return false;
    return !members.others[OVERRIDES] || read_overrides(loader, policy, members.others[OVERRIDES]);
}

bool note_policies(struct loader *loader, const cJSON *value, const char *name)
{
    loader->policies = value;
    return (json_is(value, cJSON_Object) && value->child) ||
           FAIL(loader->error, "%s must be an object with at least one policy", name);
}

/* Checked here too, so that the message blames the flag and not the file. */
bool note_limit_flag(struct loader *loader, const cJSON *value, const char *name)
{
    struct limit_patch patch;
    loader->limit_flags[loader->limit_flag_count++] = value;
    return limit_read_patch((struct limit_members){&value, 1}, &bucket_kind, &patch,
                            loader->error) ||
           FAIL_IN(loader->error, "%s: ", name);
}

static bool apply_flags(struct loader *loader)
{
    struct settings *settings = loader->settings;
    if (loader->policies && loader->limit_flag_count == 0)
        return true;

    struct policy *policy = settings->policies;
    while (policy->name.length > 0 && strcmp(policy->name.text, DEFAULT_POLICY) != 0)
        policy++;
    if (policy->name.length == 0) {
        policy_name_init(&policy->name, DEFAULT_POLICY, strlen(DEFAULT_POLICY));
        policy->limit = bucket_limit(5, 1, 0, RL_SECOND);
        settings->policy_count++;
    }
    struct limit_members flags = {loader->limit_flags, loader->limit_flag_count};
    struct limit_patch patch;
    if (!limit_read_patch(flags, policy->limit.kind, &patch, loader->error))
        return false;
    const char *problem = limit_apply_patch(&policy->limit, &patch);
    return !problem || FAIL(loader->error, "%s", problem);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct policy *)a)->name.text, ((const struct policy *)b)->name.text);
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
        return FAIL(loader->error, "policies.%s is repeated", repeated->name.text);
    settings->default_policy = settings_find_policy(settings, text_of(DEFAULT_POLICY));
    return true;
}
