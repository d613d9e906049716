/* Requests that share buckets, and so share a commit. No bucket is in two cohorts.
 * It has a part for each slot, and goes through rounds until each part is done with. */
#pragma once

#include "store/redis/entry.h"

/* FORMING -> SENT -> OVER
 *            ^  |
 *            |  v
 *            DUE */
enum cohort_state {
    COHORT_FORMING, /* requests may still join */
    COHORT_SENT,    /* a round is under way */
    COHORT_DUE,     /* for another round */
    COHORT_OVER,    /* entries that it still has were not applied, and can wait with the others */
};

/* OPEN -> APPLIED -> STUCK
 *   |
 *   +---> TAKEN            and from any but TAKEN to FAILED */
enum part_state {
    PART_OPEN,    /* Redis has none of it */
    PART_APPLIED, /* by compare-and-set, so it can be corrected */
    PART_STUCK,   /* applied, and another daemon has since built on that */
    PART_TAKEN,   /* from hot values, which is final */
    PART_FAILED,  /* with its commit's fault, which every request that names it gets */
};

/* A cohort's guesses in one slot. */
struct part {
    struct commit commit;
    enum part_state state;
    bool is_sent;          /* in this round */
    int64_t fewest_tokens; /* in any of its buckets, after this round's requests */
};

struct cohort {
    enum cohort_state state;
    struct entries entries;
    struct entries deferred; /* which a later cohort is to decide */
    STAILQ_HEAD(, guess) guesses;
    size_t guess_count;
    struct part *parts; /* NULL until its first round */
    size_t part_count;
    struct part *hot; /* the one that is sent as takes, if any */
    struct takes takes;

    size_t unanswered;
    struct event answered; /* activated when the round's last part is */

    /* The queue's own. */
    struct queue *queue;
    LIST_ENTRY(cohort) link;
};

/* What a round needs to know, and where it puts what it has for others. */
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

/* Lets go of its guesses. */
void cohort_disband(struct cohort *cohort, struct guesses *guesses);
