/* The buckets that requests in progress name, each once, with the guess at what Redis holds. */
#pragma once

#include "store/redis/swap.h"

#define CLAIM_CHAINS 32768

struct group;

/* Where one slot of a group stands. */
struct part {
    struct swap swap;
    bool is_sent;    /* in this round */
    bool is_applied; /* in some round: Redis has held what the group wrote */
    bool is_stuck;   /* and another daemon has since built on that */
};

struct claim {
    LIST_ENTRY(claim) chain;
    size_t holders;
    struct rl_space space;
    struct rl_key key;
    struct swap_item item;

    uint64_t blocked_in_pass; /* in which of the queue's passes an earlier request waited for it */

    /* While it is in a group. */
    struct group *group;
    STAILQ_ENTRY(claim) member;
    struct part *part; /* the one that its slot's first claim brought */
    struct part own_part;
    struct redis_value base;    /* before the group's requests */
    struct redis_value written; /* by the group, once its part is applied */
    enum value_kind kind;       /* this and the bucket change as the requests are applied */
    struct rl_bucket bucket;

    char text[];
};

struct claims {
    struct redis_context *context;
    struct rl_table *guesses;
    struct buffer name;
    LIST_HEAD(, claim) chains[CLAIM_CHAINS];
};

/* NULL when memory has run out. */
struct claim *claims_hold(struct claims *claims, const struct rl_key *key, int64_t now_us);
/* The last to let go leaves the guess for next time. */
void claims_release(struct claims *claims, struct claim *claim);
