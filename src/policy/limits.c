#include "policy/limits.h"

#include "core/kinds/kinds.h"
#include "json/values.h"

#include <assert.h>

size_t limit_member_names(const char *names[MAX_MEMBER_NAMES])
{
    size_t count = 0;
    names[count++] = "capacity";
    for (const struct kind *const *kind = kinds; *kind; kind++) {
        for (const struct member *member = (*kind)->members; member->name; member++) {
            assert(count < MAX_MEMBER_NAMES);
            names[count++] = member->name;
        }
    }
    return count;
}

static const struct member *member_named(const struct kind *kind, const char *name)
{
    const struct member *member = kind->members;
    while (member->name && strcmp(member->name, name) != 0)
        member++;
    return member->name ? member : NULL;
}

static bool read_member(const cJSON *value, const struct member *member, struct limit_patch *patch,
                        struct error *error)
{
    int64_t *at = &patch->limit.values[member->at];
    patch->values |= (member->form == FORM_DECIMAL ? 3U : 1U) << member->at;
    if (member->form == FORM_DECIMAL)
        return read_decimal(value, member->name, at, error);
    return read_period(value, member->name, at, error);
}

bool limit_read_patch(struct limit_members members, const struct kind *kind,
                      struct limit_patch *patch, struct error *error)
{
    *patch = (struct limit_patch){.limit.kind = kind};
    for (size_t i = 0; i < members.count; i++) {
        const cJSON *value = members.values[i];
        if (!value)
            continue;
        if (strcmp(value->string, "capacity") == 0) {
            patch->has_capacity = true;
            if (!read_whole(value, "capacity", 0, RL_MAX_TOKENS, &patch->limit.capacity, error))
                return false;
            continue;
        }
        const struct member *member = member_named(kind, value->string);
        if (!member)
            return FAIL(error, "a %s has no %s", kind->name, value->string);
        if (!read_member(value, member, patch, error))
            return false;
    }
    return true;
}

/* The first of the list, where none shows. */
static const struct kind *kind_shown_by(struct limit_members members)
{
    for (size_t i = 0; i < members.count; i++) {
        for (const struct kind *const *kind = kinds; *kind && members.values[i]; kind++) {
            if (strcmp(members.values[i]->string, (*kind)->members->name) == 0)
                return *kind;
        }
    }
    return kinds[0];
}

bool limit_read(struct limit_members members, struct limit *limit, struct error *error)
{
    struct limit_patch patch;
    if (!limit_read_patch(members, kind_shown_by(members), &patch, error))
        return false;
    *limit = patch.limit;
    const char *missing = patch.has_capacity ? NULL : "capacity";
    for (const struct member *member = limit->kind->members; member->name && !missing; member++) {
        if (patch.values >> member->at & 1)
            continue;
        if (member->usual != REQUIRED)
            limit->values[member->at] = member->usual;
        else if (limit->capacity > 0)
            missing = member->name;
    }
    if (missing)
        return FAIL(error, "%s is missing: a limit is capacity, refill and an optional period",
                    missing);
    return true;
}

bool limit_derive(struct limit *limit, struct error *error)
{
    const char *problem = limit->kind->derive(limit);
    return !problem || FAIL(error, "%s", problem);
}

void limit_put_members(struct buffer *out, const struct limit *limit)
{
    for (const struct member *member = limit->kind->members; member->name; member++) {
        const int64_t *at = &limit->values[member->at];
        buffer_put(out, ",\"");
        buffer_put(out, member->name);
        buffer_put(out, "\":");
        if (member->form == FORM_DECIMAL)
            buffer_put_decimal(out, at[0], at[1]);
        else
            buffer_put_seconds(out, *at);
    }
}
