/* The fields that requests can have. */
#pragma once

#include "api/settings.h"
#include "api/values.h"

enum field {
    FIELD_USER,
    FIELD_TOKENS,
    FIELD_POLICY,
    FIELD_TIMESTAMP,
    FIELD_CAPACITY,
    FIELD_REFILL,
    FIELD_PERIOD,
    FIELD_MAX_WAIT,
    FIELD_ALL,
    FIELD_EVENTS,
    FIELD_TOKEN,
    FIELD_OP,
    FIELD_COUNT,
};

#define TAKES(field) (1U << FIELD_##field)
#define TAKES_LIMIT (TAKES(POLICY) | TAKES(CAPACITY) | TAKES(REFILL) | TAKES(PERIOD))
#define TAKES_BUCKET (TAKES(USER) | TAKES_LIMIT | TAKES(TIMESTAMP))

/* NULL where a field is left out. */
struct fields {
    const cJSON *of[FIELD_COUNT];
};

/* An "op" is allowed beside the fields in `allowed`, if it names this operation. */
bool fields_collect(struct fields *fields, const cJSON *object, const char *operation,
                    uint32_t allowed, struct error *error);

static inline struct limit_values fields_limit(const struct fields *fields)
{
    return (struct limit_values){fields->of[FIELD_CAPACITY], fields->of[FIELD_REFILL],
                                 fields->of[FIELD_PERIOD]};
}

static inline bool fields_bring_limit(const struct fields *fields)
{
    return fields->of[FIELD_CAPACITY] || fields->of[FIELD_REFILL] || fields->of[FIELD_PERIOD];
}

/* The policy that is named, or else the default one. */
const struct policy *fields_policy(const struct fields *fields, const struct settings *settings,
                                   struct error *error);
/* The limit that is brought in place of a policy, without its rate worked out. */
bool fields_own_limit(const struct fields *fields, struct rl_limit *limit, struct error *error);
