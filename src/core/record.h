/* All that is remembered of one bucket. Stores keep a record as a run of words, and unpack it into
 * this form for the rule to work on. */
#pragma once

#include "core/kind.h"

#define MAX_STATE_WORDS 4
#define MAX_RECORD_WORDS (2 + MAX_STATE_WORDS)

enum record_flag {
    RECORD_STAMPED = 1, /* updated_us is a caller's timestamp */
    RECORD_RESIZED = 2, /* the limit is the bucket's own, whatever a step brings */
    RECORD_ARRIVED = 4, /* it has arrived_s */
    RECORD_FLAGS = 7,
};

enum record_fate {
    RECORD_KEPT_AS_IS,
    RECORD_WRITTEN,
    RECORD_ERASED,
};

struct record {
    const struct limit *limit; /* that it was last used under; NULL where there is no record */
    unsigned flags;
    int64_t updated_us;
    int64_t arrived_s; /* the daemon's time when the request with that timestamp came */

    /* For as long as the rule works on it. */
    bool is_known;
    enum record_fate fate;
    struct limit own_limit; /* for `limit` to point to, if nothing else holds it */

    size_t state_words;
    int64_t state[MAX_STATE_WORDS]; /* the kind's */
};

static inline void record_init_absent(struct record *record)
{
    record->limit = NULL;
    record->is_known = false;
    record->fate = RECORD_KEPT_AS_IS;
}

void record_start(struct record *record, const struct limit *limit, int64_t at_us);

/* The fewest that hold it. Zeros at the end are left out, so a kind puts what is rare last. */
size_t record_words(const struct record *record);
bool record_fits(const struct record *record, size_t count);
/* Into `count` words, which it must fit, and which need not be aligned. */
void record_pack(const struct record *record, void *words, size_t count);
/* Returns false if there are too few or too many. */
bool record_unpack(struct record *record, const struct limit *limit, unsigned flags,
                   const void *words, size_t count);

/* For a record that was stored under a daemon's clock that was this far behind the present one. */
void record_shift_clock(struct record *record, int64_t shift_us);

/* How long a full bucket is kept, in case its user's next request is late. */
struct grace {
    int64_t unstamped_us;
    int64_t stamped_us;
};

#define FULL_GRACE ((struct grace){60 * RL_SECOND, 3660 * RL_SECOND})
#define NO_GRACE ((struct grace){0, 0})
#define THOUSAND_YEARS_US (RL_SECOND * 86400 * 365250)

/* The time, on the clock that never steps, from which it may be forgotten; or RL_NEVER. */
int64_t record_expiry_us(const struct record *record, struct grace grace);
/* Whether it leaves its user no more than the other does, which it brings up to its own time. */
bool record_has_no_more_than(const struct record *record, struct record *other);
/* Whether it is as good as new at this time of the clock that last updated it. */
bool record_has_expired_at(const struct record *record, int64_t time_us);
