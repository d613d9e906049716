#include "api/fields.h"

static const char *const field_names[FIELD_COUNT] = {
    [FIELD_USER] = "user",           [FIELD_TOKENS] = "tokens",     [FIELD_POLICY] = "policy",
    [FIELD_TIMESTAMP] = "timestamp", [FIELD_CAPACITY] = "capacity", [FIELD_REFILL] = "refill",
    [FIELD_PERIOD] = "period",       [FIELD_MAX_WAIT] = "max_wait", [FIELD_ALL] = "all",
    [FIELD_EVENTS] = "events",       [FIELD_TOKEN] = "token",       [FIELD_OP] = "op",
};

bool fields_collect(struct fields *fields, const cJSON *object, const char *operation,
                    uint32_t allowed, struct error *error)
{
    *fields = (struct fields){0};
    struct json_names names = {field_names, FIELD_COUNT, allowed | TAKES(OP)};
    if (!json_members(object, names, fields->of, error))
        return false;
    const cJSON *op = fields->of[FIELD_OP];
    return !op || (json_is(op, cJSON_String) && strcmp(op->valuestring, operation) == 0) ||
           FAIL(error, "op must be \"%s\" here, or left out", operation);
}

const struct policy *fields_policy(const struct fields *fields, const struct settings *settings,
                                   struct error *error)
{
    const char *name = NULL;
    if (fields->of[FIELD_POLICY] && !read_string(fields->of[FIELD_POLICY], "policy", &name, error))
        return NULL;
    return settings_policy(settings, name, error);
}

bool fields_own_limit(const struct fields *fields, struct rl_limit *limit, struct error *error)
{
    if (fields->of[FIELD_POLICY])
        return FAIL(error, "give either policy, or capacity, refill and period; not both");
    return read_limit_whole(fields_limit(fields), limit, error);
}
