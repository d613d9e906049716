/* The buckets that requests in progress name, each once, with the guess at what Redis holds. */
#pragma once

#include "store/redis/commit.h"
#include "store/redis/known.h"

#define GUESS_CHAINS 32768

struct cohort;
struct part;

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
    bool is_demanded;
    uint16_t place; /* in a commit of takes, counted from 1 */

    char text[];
};

struct guesses {
    struct redis_context *context;
    struct known *known;
    struct limit last_limit; /* that was read, since the next is likely the same */
    struct buffer name;
    LIST_HEAD(, guess) chains[GUESS_CHAINS];
};

/* NULL when memory has run out. */
struct guess *guesses_hold(struct guesses *guesses, const struct key *key, bool is_id,
                           int64_t now_us);
/* Keeps what Redis has said of it, for next time. */
void guesses_remember(struct guesses *guesses, const struct guess *guess);
void guess_release(struct guess *guess);

uint16_t guess_slot(struct guess *guess, const struct nodes *nodes);
