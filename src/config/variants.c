#include "config/variants.h"

#include "core/kinds/bucket.h"

#define MAX_PLANS 1000

bool read_members(struct members *members, const cJSON *value, const char *const *others,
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

/* Plans. */

static bool read_plan(struct loader *loader, const struct policy *policy, const cJSON *object,
                      struct plan *plan)
{
    struct members members;
    struct limit_patch patch;
    if (!check_name(loader, object->string) ||
        !read_members(&members, object, NULL, 0, &loader->scratch, loader->error) ||
        !limit_read_patch(members.limit, policy->limit.kind, &patch, loader->error))
        return false;
    if (policy_plan(policy, text_of(object->string)))
        return FAIL(loader->error, "this plan is repeated");
    policy_name_init(&plan->name, object->string, strlen(object->string));
    plan->limit = policy->limit;
    plan->values = (unsigned)(patch.given & PATCH_VALUES);
    return limit_vary(&plan->limit, &patch, loader->error);
}

bool read_plans(struct loader *loader, struct policy *policy, const cJSON *object)
{
    object = json_outline(&loader->scratch, object, loader->error);
    if (!object)
        return false;
    if (!json_is(object, cJSON_Object) || cJSON_GetArraySize(object) > MAX_PLANS)
        return FAIL(loader->error, "plans must be an object of up to 1,000 limits by name");
    struct plan *plans =
        allocate_for_each(loader, &loader->settings->arena, object, sizeof(*plans));
    policy->rules.plans = plans;
    for (const cJSON *item = object->child; plans && item; item = item->next) {
        if (!read_plan(loader, policy, item, &plans[policy->rules.plan_count]))
            return FAIL_IN(loader->error, "plans.%.80s: ", item->string);
        policy->rules.plan_count++;
    }
    return plans != NULL;
}

/* Overrides. There may be millions, so they are read one at a time, and never as a tree. */

/* A bucket's override is a whole limit, whose period could as well mean the policy's as 1 s. */
static bool read_bucket_override(const struct policy *policy, struct limit_members members,
                                 const struct limit_patch *patch, struct limit *limit,
                                 struct error *error)
{
    if (!limit_read(members, limit, error) || !limit_derive(limit, error))
        return false;
    if ((patch->given & PATCH_VALUES) != bucket_kind.resized_values &&
        bucket_public_limit(&policy->limit).period_us != RL_SECOND &&
        bucket_public_limit(limit).parts_per_us > 0)
        return FAIL(error, "period is missing: an override does not inherit the policy's");
    return true;
}

/* `values` gets those in which it wins over what a request asks for: its rate, and what it states.
 */
static bool read_override(const struct policy *policy, const cJSON *value, struct limit *limit,
                          unsigned *values, struct arena *scratch, struct error *error)
{
    const struct kind *kind = policy->limit.kind;
    if (json_is(value, cJSON_String)) {
        const struct plan *plan = policy_plan(policy, json_text(value));
        if (!plan)
            return FAIL(error, "the policy has no plan named \"%.*s\"",
                        TEXT_EXCERPT(json_text(value)));
        *limit = plan->limit;
        *values = kind->resized_values | plan->values;
        return true;
    }

    struct members members;
    struct limit_patch patch;
    if (!read_members(&members, value, NULL, 0, scratch, error) ||
        !limit_read_patch(members.limit, kind, &patch, error))
        return false;
    *values = kind->resized_values | (unsigned)(patch.given & PATCH_VALUES);
    if (kind == &bucket_kind)
        return read_bucket_override(policy, members.limit, &patch, limit, error);
    *limit = policy->limit;
    return limit_vary(limit, &patch, error);
}

static bool add_override(struct loader *loader, struct policy *policy, struct text user,
                         const cJSON *value, struct arena *scratch)
{
    struct settings *settings = loader->settings;
    struct limit limit;
    unsigned values;
    uint8_t unused;
    if (user.length < 1 || user.length > RL_MAX_KEY_BYTES)
        return FAIL(loader->error, "a user must be 1 to 1,024 bytes long");
    if (!read_override(policy, value, &limit, &values, scratch, loader->error))
        return false;
    struct key key = key_make(&settings->seed, &policy->name, user.bytes, user.length);
    if (overrides_find(&policy->overrides, &key, &unused))
        return FAIL(loader->error, "this user is repeated");
    return overrides_add(&policy->overrides, &key, &limit, values, &loader->recent_limits,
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

bool read_overrides(struct loader *loader, struct policy *policy, const cJSON *object)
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
