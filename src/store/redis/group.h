/* Requests that share buckets, and so share a commit. No bucket is in two groups.
 *
 * Each round applies the requests in order to the guessed values, and swaps in the results, one
 * part for each slot. A wrong guess brings the true value for the next round. Where some parts were
 * applied and others not, the applied ones keep their old values as the base, so the next round
 * leaves them alone, corrects them or undoes them, and always by compare-and-set.
 *
 * A correction fails if another daemon has been there since, and then the tokens stay spent. So the
 * part with the most tokens, which is the least likely to deny and the most likely to be shared,
 * goes last. */
#pragma once

#include "store/redis/entry.h"

enum group_verdict {
    GROUP_OVER,
    GROUP_REGROUP,    /* nothing was applied, so its entries can wait with the others again */
    GROUP_NEXT_ROUND, /* some part was */
};

struct group {
    struct entries entries;
    STAILQ_HEAD(, claim) claims;
    size_t claim_count;
    struct part *parts; /* NULL until its first round */
    size_t part_count;

    size_t unanswered;
    struct event answered; /* activated when the round's last part is */

    /* The queue's own. */
    struct queue *queue;
    enum group_verdict verdict;
    bool has_started;
    bool is_pausing;
    LIST_ENTRY(group) link;
};

/* Where a round puts what it has for others. */
struct round {
    int64_t now_us;
    int64_t timeout_us;
    struct entries retired;
    struct swap *swaps;
};

/* Makes the entry, and those of its claims that are in no group, part of this one. */
void group_add(struct group *group, struct entry *entry);
/* Leaves `other` empty. */
void group_absorb(struct group *group, struct group *other);

void group_start_round(struct group *group, const struct nodes *nodes, struct round *round);

/* Once a round is answered. `pause_us` is how long to wait before acting on the verdict. */
enum group_verdict group_judge(struct group *group, struct round *round, int64_t *pause_us);

/* Lets go of its claims. */
void group_disband(struct group *group, struct claims *claims);
