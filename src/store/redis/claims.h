/* The buckets that requests in progress name, each once, with the guess at what Redis holds. */
#pragma once

#include "store/redis/swap.h"

#define CLAIM_CHAINS 32768

struct group;

enum part_state {
    PART_OPEN,
    PART_APPLIED,
    PART_STUCK,  /* applied, and another daemon has since built on that */
    PART_FAILED, /* with its swap's fault, which every request that names it gets */
};

/* A group's claims in one slot. */
struct part {
    struct swap swap;
    enum part_state state;
    bool is_sent;          /* in this round */
    int64_t fewest_tokens; /* in any of its buckets, after this round's requests */
};

struct claim {
    LIST_ENTRY(claim) chain;
    size_t holders;
    struct rl_space space;
    struct rl_key key;
    int cluster_slot; /* negative until it is needed */
    struct swap_item item;

    uint64_t blocked_in_pass; /* in which of the queue's passes an earlier request waited for it */

    /* While it is in a group. */
    struct group *group;
    STAILQ_ENTRY(claim) member;
    struct part *part;
    struct redis_value base;    /* before the group's requests */
    struct redis_value written; /* by the group, once its part is applied */

    /* These three change as the requests are applied. */
    bool is_changed;
    enum value_kind kind;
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

uint16_t claim_slot(struct claim *claim, const struct nodes *nodes);
