/* All that is remembered of one bucket, or of one id. Stores keep a record as a run of words, and
 * unpack it into this form for the rule to work on.
 *
 * Only `updated_us` is a time. All else counts from it, so a change of clock changes only that. */
#pragma once

#include "core/kind.h"

#define MAX_STATE_WORDS 452
#define MAX_RESIZES 4
#define MAX_RECORD_WORDS (45 + MAX_STATE_WORDS)

#define DAY_US (86400 * RL_SECOND)
#define THOUSAND_YEARS_US (365250 * DAY_US)

enum record_flag {
    RECORD_STAMPED = 1 << 0, /* updated_us is a caller's timestamp */
    RECORD_IS_ID = 1 << 1,
    /* Each of these says that it has that part. */
    RECORD_ARRIVAL = 1 << 2,
    RECORD_GENERATION = 1 << 3,
    RECORD_PLAN = 1 << 4,
    RECORD_TERMS = 1 << 5,
    RECORD_BLOCK = 1 << 6,
    RECORD_RESIZE = 1 << 7, /* the first; each further one has the next bit */
    RECORD_RESIZES = RECORD_RESIZE * ((1 << MAX_RESIZES) - 1),
    RECORD_FLAGS = (RECORD_RESIZE << MAX_RESIZES) - 1,
};

enum record_fate {
    RECORD_KEPT_AS_IS,
    RECORD_WRITTEN,
    RECORD_ERASED,
};

struct block {
    int64_t left_us; /* negative once it has ended */
    int64_t count;
};

struct resize {
    int64_t left_us; /* or RL_NEVER */
    struct limit_patch patch;
};

enum id_use {
    ID_CHECKED = 1,
    ID_CHARGED,
    ID_REFUNDED,
    ID_SETTLED,
    ID_SETTLED_LATE, /* when it was unknown, or its lease had expired */
};

struct id_state {
    int64_t use;
    int64_t left_us;
    int64_t ttl_us;
    int64_t tokens;     /* that the call asked for */
    int64_t moved;      /* that it took, or refunded */
    int64_t generation; /* the bucket's, at that time */
    struct receipt receipt;
    int64_t age_us;
    int64_t wait_us;
};

struct record {
    const struct limit *limit; /* that it was last used under; NULL where there is no record */
    unsigned flags;
    int64_t updated_us;

    /* For as long as the rule works on it. */
    bool is_known;
    enum record_fate fate;
    size_t state_words;
    union {
        int64_t state[MAX_STATE_WORDS]; /* the kind's */
        struct id_state id;
    };
    struct limit own_limit; /* for `limit` to point to, if nothing else holds it */

    /* The parts. */
    int64_t arrived_s;        /* the daemon's time when the request with that timestamp came */
    int64_t generation;       /* ids with another know nothing of its takes */
    int64_t plan;             /* the hash of the name of the one last used */
    struct limit_patch terms; /* the members that a request last brought */
    struct block block;
    struct resize resizes[MAX_RESIZES]; /* each displaces the one before, and ends sooner */
};

static inline void record_init_absent(struct record *record)
{
    record->limit = NULL;
    record->is_known = false;
    record->fate = RECORD_KEPT_AS_IS;
}

static inline size_t record_resize_count(const struct record *record)
{
    return (size_t)__builtin_popcount(record->flags & RECORD_RESIZES);
}

static inline void record_set_resize_count(struct record *record, size_t count)
{
    record->flags =
        (record->flags & ~(unsigned)RECORD_RESIZES) | RECORD_RESIZE * ((1U << count) - 1);
}

static inline bool record_is_blocked(const struct record *record)
{
    return (record->flags & RECORD_BLOCK) && record->block.left_us > 0;
}

static inline bool record_is_on_wall_clock(const struct record *record)
{
    return (record->flags & RECORD_STAMPED) || record->limit->kind->follows_wall_clock;
}

/* `flags` is 0, or RECORD_IS_ID. */
void record_start(struct record *record, const struct limit *limit, unsigned flags, int64_t at_us);
void record_copy(struct record *copy, const struct record *record);

/* The fewest that hold it. Zeros at the end are left out, so a kind puts what is rare last. */
size_t record_words(const struct record *record);
bool record_fits(const struct record *record, size_t count);
/* Into `count` words, which it must fit, and which need not be aligned. */
void record_pack(const struct record *record, void *words, size_t count);
/* Returns false if there are too few or too many. */
bool record_unpack(struct record *record, const struct limit *limit, unsigned flags,
                   const void *words, size_t count);
/* For one that came from outside: whether the rule can work on it. */
bool record_is_valid(const struct record *record);

/* How long a full bucket is kept, in case its user's next request is late. */
struct grace {
    int64_t unstamped_us;
    int64_t stamped_us;
};

#define FULL_GRACE ((struct grace){60 * RL_SECOND, 3660 * RL_SECOND})
#define NO_GRACE ((struct grace){0, 0})

/* The time, on the clock that never steps, from which it may be forgotten; or RL_NEVER. */
int64_t record_expiry_us(const struct record *record, struct grace grace, int64_t skew_us);
/* Whether it is as good as new at this time of the clock that last updated it. */
bool record_has_expired_at(const struct record *record, int64_t time_us);
/* Whether it leaves its user no more than the other does, which it brings up to its own time. */
bool record_has_no_more_than(const struct record *record, struct record *other);
