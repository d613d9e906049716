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
    int64_t values[LIMIT_VALUES]; /* the stated ones, which are stored; the rest follow from them */
};

enum member_form {
    FORM_WHOLE,    /* from 1 to the member's `most`; 0 stands for none */
    FORM_DECIMAL,  /* two values: the whole part and the millionths */
    FORM_DURATION, /* in microseconds */
    FORM_NAME,     /* a string, which the member's own functions read and write */
};

/* What a limit of the kind has beside `capacity`, in requests, replies and the configuration. */
struct member {
    const char *name;
    enum member_form form;
    unsigned values; /* a bit for each of the limit's values that it sets */
    bool may_vary;   /* between a policy's users: by plan, override or request */
    int64_t usual;   /* its first value where it is left out */
    int64_t most;
    const char *(*read_name)(const char *name, int64_t *values); /* returns what is wrong */
    const char *(*write_name)(const int64_t *values);
};

#define NOT_SHOWN INT64_C(-1)

/* What a reply says of a bucket. Durations count from the record's time, and may be RL_NEVER. */
struct state {
    int64_t remaining;
    int64_t debt;
    int64_t reset_after_us;
    /* Each of these may be NOT_SHOWN. */
    int64_t used;
    int64_t resets_at_s;
    int64_t previous;
};

/* What a kind notes of one take, so that it can be returned later. */
struct receipt {
    int64_t words[2];
};

struct past_take {
    struct receipt receipt;
    const struct limit *limit; /* that it was taken under */
    int64_t age_us;
};

/* A new record's state is all zeros. No function reads a clock. */
struct kind {
    const char *name;
    uint8_t code;                 /* in the state file and in Redis */
    const struct member *members; /* the first is required, and shows the kind; the last is empty */
    size_t state_words;           /* the fewest that a record has */
    unsigned resized_values;      /* a bit for each value that a resize can set */
    bool grows;                   /* its records may have many more words than that */
    bool follows_wall_clock;
    bool can_wait; /* takes max_wait */
    bool is_lease; /* its tokens are held under an id until it is settled, and never spent */

    /* Checks the stated values and fills in the rest. Returns what is wrong, or NULL. */
    const char *(*derive)(struct limit *limit);
    /* The time in which the limit grants its capacity once more, or RL_NEVER. */
    int64_t (*span_us)(const struct limit *limit, const struct state *state);
    /* Whether a state that came from outside is one that the functions below could have left. */
    bool (*is_valid)(const struct record *record);

    /* Under the limit that the record had, which may have come from a store. */
    void (*advance)(struct record *record, int64_t elapsed_us);
    /* Both optional: from the record's limit to another of the kind; then, under the new one. */
    void (*change_limit)(struct record *record, const struct limit *limit);
    void (*begin)(struct record *record);

    /* Until that many tokens are there, rounded up; a negative number stands for that much debt. */
    int64_t (*wait_us)(const struct record *record, int64_t tokens);
    /* Whether they are there or not, for a caller who will first wait that long. */
    void (*take)(struct record *record, int64_t tokens, int64_t delay_us);
    /* Returns how many it had use for. */
    int64_t (*refund)(struct record *record, int64_t tokens);

    /* Straight after a take. */
    struct receipt (*receipt)(const struct record *record, int64_t delay_us);
    /* Returns up to that many of its tokens, and whether any of the take was still out. */
    bool (*release)(struct record *record, const struct past_take *take, int64_t tokens);

    struct state (*describe)(const struct record *record);
    /* In whole tokens, for another kind to take over. */
    int64_t (*spent)(const struct record *record);
    /* Until the record is as good as new. */
    int64_t (*expires_after_us)(const struct record *record);
};

static inline bool limit_equal(const struct limit *a, const struct limit *b)
{
    return a->kind == b->kind && a->capacity == b->capacity &&
           memcmp(a->values, b->values, STATED_VALUES * sizeof(*a->values)) == 0;
}

#define PATCH_VALUES ((1 << LIMIT_VALUES) - 1)
#define PATCH_CAPACITY (1 << LIMIT_VALUES)

/* Some members of a limit, to be laid over one of the same kind. What is not given is 0. */
struct limit_patch {
    int64_t given; /* a bit for each value, and PATCH_CAPACITY */
    int64_t capacity;
    int64_t values[LIMIT_VALUES];
};

static inline struct limit_patch limit_as_patch(const struct limit *limit, int64_t given)
{
    struct limit_patch patch = {given, given & PATCH_CAPACITY ? limit->capacity : 0};
    for (size_t i = 0; i < LIMIT_VALUES; i++)
        patch.values[i] = given >> i & 1 ? limit->values[i] : 0;
    return patch;
}

/* Returns what is wrong with the result, or NULL. */
static inline const char *limit_apply_patch(struct limit *limit, const struct limit_patch *patch)
{
    bool has_changed = false;
    if (patch->given & PATCH_CAPACITY)
        limit->capacity = patch->capacity;
    for (size_t i = 0; i < LIMIT_VALUES; i++) {
        if (patch->given >> i & 1) {
            has_changed |= limit->values[i] != patch->values[i];
            limit->values[i] = patch->values[i];
        }
    }
    return has_changed ? limit->kind->derive(limit) : NULL;
}
