/* Limits of any kind, from JSON and to it, by their kinds' lists of members. */
#pragma once

#include "base/buffer.h"
#include "core/kind.h"
#include "json/fields.h"

#define MAX_MEMBER_NAMES 16

/* Named values, of which any may be NULL. */
struct limit_members {
    const cJSON *const *values;
    size_t count;
};

static inline struct limit_members limit_members_of(const struct fields *fields)
{
    return (struct limit_members){&fields->of[FIELD_CAPACITY], LIMIT_FIELD_COUNT};
}

/* Lists `capacity` and every kind's members, and returns how many. */
size_t limit_member_names(const char *names[MAX_MEMBER_NAMES]);
/* The kind that has the first of them that is not `capacity`; NULL if there is none. */
const struct kind *limit_kind_of(struct limit_members members);

/* Those that are there, which must be the kind's. */
bool limit_read_patch(struct limit_members members, const struct kind *kind,
                      struct limit_patch *patch, struct error *error);
/* A whole limit, of the kind that its members show. It is still to be derived. */
bool limit_read(struct limit_members members, struct limit *limit, struct error *error);
bool limit_derive(struct limit *limit, struct error *error);
/* Lays the patch over a policy's limit, of which it must change only what may vary. */
bool limit_vary(struct limit *limit, const struct limit_patch *patch, struct error *error);

/* Its members but `capacity`, each behind a comma. */
void limit_put_members(struct buffer *out, const struct limit *limit);
