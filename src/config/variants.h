/* "plans" and "overrides": the ways in which a policy's limit varies from user to user. */
#pragma once

#include "config/loader.h"
#include "policy/limits.h"

#define MAX_OTHER_MEMBERS 8

/* An object's members: a limit's, and then others. */
struct members {
    const char *names[MAX_MEMBER_NAMES + MAX_OTHER_MEMBERS];
    const cJSON *values[MAX_MEMBER_NAMES + MAX_OTHER_MEMBERS];
    struct limit_members limit;
    const cJSON *const *others;
};

bool read_members(struct members *members, const cJSON *value, const char *const *others,
                  size_t other_count, struct arena *arena, struct error *error);

bool read_plans(struct loader *loader, struct policy *policy, const cJSON *object);
/* After the plans, which an override may name. */
bool read_overrides(struct loader *loader, struct policy *policy, const cJSON *object);
