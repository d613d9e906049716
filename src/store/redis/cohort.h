/* Requests that share buckets, and so share a commit. No bucket is in two cohorts.
 *
 * Each round applies the requests in order to the guessed values, and commits in the results, one
 * part for each slot. A wrong guess brings the true value for the next round. Where some parts were
 * applied and others not, the applied ones keep their old values as the base, so the next round
 * leaves them alone, corrects them or undoes them, and always by compare-and-set.
 *
 * A correction fails if another daemon has been there since, and then the tokens stay spent. So the
 * part with the most tokens, which is the least likely to deny and the most likely to be shared,
 * goes last. */
#pragma once

#include "store/redis/entry.h"

enum cohort_verdict {
    COHORT_OVER,
    COHORT_REQUEUE,    /* nothing was applied, so its entries can wait with the others again */
    COHORT_NEXT_ROUND, /* some part was */
};

struct cohort {
    struct entries entries;
    STAILQ_HEAD(, guess) guesses;
    size_t guess_count;
    struct part *parts; /* NULL until its first round */
    size_t part_count;

    size_t unanswered;
    struct event answered; /* activated when the round's last part is */

    /* The queue's own. */
    struct queue *queue;
    enum cohort_verdict verdict;
    bool has_started;
    bool is_pausing;
    LIST_ENTRY(cohort) link;
};

/* Where a round puts what it has for others. */
struct round {
    int64_t now_us; /* on Redis's clock, which is also the wall clock of its records */
    int64_t clock_offset_us;
    int64_t timeout_us;
    uint32_t writer;
    const struct limit *likely_limit;
    struct entries retired;
    struct commit *commits;
};

/* Makes the entry, and those of its guesses that are in no cohort, part of this one. */
void cohort_add(struct cohort *cohort, struct entry *entry);
/* Leaves `other` empty. */
void cohort_absorb(struct cohort *cohort, struct cohort *other);

void cohort_start_round(struct cohort *cohort, const struct nodes *nodes, struct round *round);

/* Once a round is answered. `pause_us` is how long to wait before acting on the verdict. */
enum cohort_verdict cohort_judge(struct cohort *cohort, struct round *round, int64_t *pause_us);

/* Lets go of its guesses. */
void cohort_disband(struct cohort *cohort, struct guesses *guesses);
