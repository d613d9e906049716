/* The buckets that requests in progress name, each once, with the guess at what Redis holds. */
#pragma once

#include "store/redis/commit.h"

#define GUESS_CHAINS 32768

struct cohort;

enum part_state {
    PART_OPEN,
    PART_APPLIED,
    PART_STUCK,  /* applied, and another daemon has since built on that */
    PART_FAILED, /* with its commit's fault, which every request that names it gets */
};

/* A cohort's guesses in one slot. */
struct part {
    struct commit commit;
    enum part_state state;
    bool is_sent;          /* in this round */
    int64_t fewest_tokens; /* in any of its buckets, after this round's requests */
};

struct guess {
    LIST_ENTRY(guess) chain;
    size_t holders;
    struct policy_name policy;
    struct key key;
    int cluster_slot; /* negative until it is needed */
    struct commit_item item;

    uint64_t blocked_in_pass; /* in which of the queue's passes an earlier request waited for it */

    /* While it is in a cohort. */
    struct cohort *cohort;
    STAILQ_ENTRY(guess) member;
    struct part *part;
    struct buffer base;    /* before the cohort's requests */
    struct buffer written; /* by the cohort, once its part is applied */

    /* These change, with the item's next value, as the requests are applied. */
    const char *fault; /* why no request can use it */
    int64_t expiry_us;
    int64_t remaining;

    char text[];
};

struct guesses {
    struct redis_context *context;
    struct table *cache;
    struct limit last_limit; /* that was read, since the next is likely the same */
    struct buffer name;
    LIST_HEAD(, guess) chains[GUESS_CHAINS];
};

/* NULL when memory has run out. */
struct guess *guesses_hold(struct guesses *guesses, const struct key *key, bool is_id,
                           int64_t now_us);
/* The last to let go leaves the guess for next time. */
void guesses_release(struct guesses *guesses, struct guess *guess);

uint16_t guess_slot(struct guess *guess, const struct nodes *nodes);
