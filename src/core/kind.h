/* A kind of limit says how tokens come back. Each is one file in kinds/ and one row of kinds.c, and
 * nothing else reads its limits' values or its records' state. */
#pragma once

#include <ratelimit/limit.h>

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#define STATED_VALUES 3
#define LIMIT_VALUES 5

struct record;

struct limit {
    const struct kind *kind;
    int64_t capacity;
    int64_t values[LIMIT_VALUES]; /* those that its members state, and then those derived */
};

enum member_form {
    FORM_DECIMAL,  /* two values: the whole part and the millionths */
    FORM_DURATION, /* in microseconds */
};

#define REQUIRED INT64_C(-1)

/* What a limit of the kind has beside `capacity`, in requests, replies and the configuration. */
struct member {
    const char *name;
    enum member_form form;
    size_t at;     /* in the limit's values */
    int64_t usual; /* its value where it is left out, or REQUIRED */
};

/* What a reply says of a bucket. Durations count from the record's time, and may be RL_NEVER. */
struct state {
    int64_t remaining;
    int64_t debt;
    int64_t reset_after_us;
    int64_t grows_after_us; /* until `remaining` next grows; 0 if it is all there */
};

/* A new record's state is all zeros. No function reads a clock, or anything but its arguments. */
struct kind {
    const char *name;
    uint8_t code;                 /* in the state file and in Redis */
    const struct member *members; /* a limit with the first is of this kind; the last has no name */
    size_t state_words;           /* the fewest that a record has */

    /* Checks the stated values and fills in the rest. Returns what is wrong, or NULL. */
    const char *(*derive)(struct limit *limit);
    /* The time in which the limit grants its capacity once more. */
    int64_t (*span_us)(const struct limit *limit);
    /* Whether a state that came from outside is one that the functions below could have left. */
    bool (*is_valid)(const struct record *record);

    void (*advance)(struct record *record, int64_t elapsed_us);
    /* From the record's limit to another of the kind. */
    void (*change_limit)(struct record *record, const struct limit *limit);

    /* Until that many tokens are there, rounded up; a negative number stands for that much debt. */
    int64_t (*wait_us)(const struct record *record, int64_t tokens);
    /* Whether they are there or not. */
    void (*take)(struct record *record, int64_t tokens);
    void (*give_back)(struct record *record, int64_t tokens);

    struct state (*describe)(const struct record *record);
    /* Until the record is as good as new. */
    int64_t (*expires_after_us)(const struct record *record);
};

static inline bool limit_equal(const struct limit *a, const struct limit *b)
{
    return a->kind == b->kind && a->capacity == b->capacity &&
           memcmp(a->values, b->values, STATED_VALUES * sizeof(*a->values)) == 0;
}

/* Some members of a limit, to be laid over another of the same kind. */
struct limit_patch {
    struct limit limit;
    bool has_capacity;
    unsigned values; /* a bit for each that it has */
};

/* Returns what is wrong with the result, or NULL. */
static inline const char *limit_apply_patch(struct limit *limit, const struct limit_patch *patch)
{
    if (patch->has_capacity)
        limit->capacity = patch->limit.capacity;
    for (size_t i = 0; i < LIMIT_VALUES; i++) {
        if (patch->values >> i & 1)
            limit->values[i] = patch->limit.values[i];
    }
    return limit->kind->derive(limit);
}
