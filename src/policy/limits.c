#include "policy/limits.h"

#include "core/kinds/bucket.h"
#include "core/kinds/kinds.h"
#include "json/values.h"
#include "json/write.h"

#include <assert.h>
#include <stdio.h>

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

static size_t first_value(const struct member *member)
{
    return (size_t)__builtin_ctz(member->values);
}

static const struct member *member_named(const struct kind *kind, const char *name)
{
    const struct member *member = kind->members;
    while (member->name && strcmp(member->name, name) != 0)
        member++;
    return member->name ? member : NULL;
}

const struct kind *limit_kind_of(struct limit_members members)
{
    for (size_t i = 0; i < members.count; i++) {
        for (const struct kind *const *kind = kinds; *kind && members.values[i]; kind++) {
            if (member_named(*kind, members.values[i]->string))
                return *kind;
        }
    }
    return NULL;
}

static bool read_name(const cJSON *value, const struct member *member, int64_t *values,
                      struct error *error)
{
    struct text text;
    char name[128];
    if (!read_string(value, member->name, &text, error))
        return false;
    snprintf(name, sizeof(name), "%.*s", TEXT_EXCERPT(text));
    const char *problem = member->read_name(name, values);
    return !problem || FAIL(error, "%s %s, not \"%s\"", member->name, problem, name);
}

static bool read_member(const cJSON *value, const struct member *member, int64_t *values,
                        struct error *error)
{
    int64_t *first = &values[first_value(member)];
    switch (member->form) {
    case FORM_WHOLE:
        return read_whole(value, member->name, 1, member->most, first, error);
    case FORM_DECIMAL:
        return read_decimal(value, member->name, first, error);
    case FORM_DURATION:
        return read_period(value, member->name, first, error);
    default:
        return read_name(value, member, values, error);
    }
}

bool limit_read_patch(struct limit_members members, const struct kind *kind,
                      struct limit_patch *patch, struct error *error)
{
    *patch = (struct limit_patch){0};
    for (size_t i = 0; i < members.count; i++) {
        const cJSON *value = members.values[i];
        if (!value)
            continue;
        if (strcmp(value->string, "capacity") == 0) {
            patch->given |= PATCH_CAPACITY;
            if (!read_whole(value, "capacity", 0, RL_MAX_TOKENS, &patch->capacity, error))
                return false;
            continue;
        }
        const struct kind *owner = limit_kind_of((struct limit_members){&value, 1});
        assert(owner && kind);
        const struct member *member = member_named(kind, value->string);
        if (!member)
            return FAIL(error, "%s is a member of a %s, and this limit is a %s (it has %s)",
                        value->string, owner->name, kind->name, kind->members->name);
        patch->given |= member->values;
        if (!read_member(value, member, patch->values, error))
            return false;
    }
    return true;
}

bool limit_read(struct limit_members members, struct limit *limit, struct error *error)
{
    const struct kind *shown = limit_kind_of(members);
    const struct kind *kind = shown ? shown : &bucket_kind;
    struct limit_patch patch;
    if (!limit_read_patch(members, kind, &patch, error))
        return false;
    *limit = (struct limit){kind, patch.capacity};
    for (const struct member *member = kind->members; member->name; member++) {
        if (!(patch.given & member->values))
            patch.values[first_value(member)] = member->usual;
    }
    memcpy(limit->values, patch.values, sizeof(limit->values));

    /* With no tokens to come back, it need not say how. */
    bool has_capacity = patch.given & PATCH_CAPACITY;
    bool is_closed = has_capacity && patch.capacity == 0 && kind == &bucket_kind;
    if (has_capacity && (is_closed || (patch.given & kind->members->values)))
        return true;
    const char *missing = has_capacity ? kind->members->name : "capacity";
    if (kind == &bucket_kind)
        return FAIL(error, "%s is missing: a limit is capacity, refill and an optional period",
                    missing);
    return FAIL(error, "%s is missing: a %s has capacity and %s", missing, kind->name,
                kind->members->name);
}

bool limit_derive(struct limit *limit, struct error *error)
{
    const char *problem = limit->kind->derive(limit);
    return !problem || FAIL(error, "%s", problem);
}

bool limit_vary(struct limit *limit, const struct limit_patch *patch, struct error *error)
{
    for (const struct member *member = limit->kind->members; member->name; member++) {
        size_t at = first_value(member);
        if (!member->may_vary && (patch->given & member->values) &&
            patch->values[at] != limit->values[at])
            return FAIL(error, "%s cannot differ from the policy's", member->name);
    }
    const char *problem = limit_apply_patch(limit, patch);
    return !problem || FAIL(error, "%s", problem);
}

void limit_put_members(struct buffer *out, const struct limit *limit)
{
    for (const struct member *member = limit->kind->members; member->name; member++) {
        const int64_t *first = &limit->values[first_value(member)];
        if (member->form == FORM_WHOLE && *first == 0)
            continue;
        buffer_put(out, ",\"");
        buffer_put(out, member->name);
        buffer_put(out, "\":");
        if (member->form == FORM_NAME)
            json_put_string(out, text_of(member->write_name(limit->values)));
        else if (member->form == FORM_DURATION)
            buffer_put_seconds(out, *first);
        else
            buffer_put_decimal(out, first[0], member->form == FORM_DECIMAL ? first[1] : 0);
    }
}
