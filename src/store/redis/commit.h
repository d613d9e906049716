/* Changes to Redis, by commit.lua: compare-and-set, or takes from hot values. */
#pragma once

#include "store/redis/nodes.h"

/* Lua cannot unpack many more at once, and Redis serves nobody else while the script runs. */
#define MAX_COMMIT_ITEMS 512
#define PUT_OFF_US 2000

struct commit_item {
    struct commit_item *next_item;
    struct text key;
    struct buffer held; /* the guess; afterwards, what Redis holds */
    /* For takes it is a head, or empty if the key is only read; afterwards, the value before them.
     */
    struct buffer next;
    int64_t ttl_ms; /* 0 for no expiry */

    unsigned conflicts; /* in a row; after a few, it marks the value to get its turn */
    unsigned put_offs;  /* of the commits that it led, in a row */
};

enum commit_outcome {
    COMMIT_APPLIED,
    COMMIT_TAKEN,      /* its demands were each granted or refused */
    COMMIT_CONFLICTED, /* a guess was wrong, and nothing was set */
    COMMIT_PUT_OFF,    /* Redis said that it did not run it, or never saw it */
    COMMIT_FAILED,     /* it may have been applied */
};

struct takes {
    struct buffer demands; /* as hot.h gives them */
    struct buffer grants;  /* '1' or '0' for each */
    int64_t at_us;         /* on Redis's clock */
};

/* Items of one slot, which are all set if every guess is right, and otherwise none. */
struct commit {
    struct commit *next_commit;
    struct commit_item *items;
    size_t item_count;
    uint16_t slot;
    struct takes *takes; /* NULL for compare-and-set; else a guess of the same generation will do */
    bool is_patient;     /* waits past the timeout, for as long as the link lasts */
    void *owner;
    /* May run before commits_send returns, and must not send. */
    void (*done)(struct commit *commit);

    enum commit_outcome outcome;
    int64_t pause_us;  /* before trying again */
    const char *fault; /* why it failed */
};

static inline int64_t commit_ttl_ms(int64_t expiry_us, int64_t now_us)
{
    if (expiry_us == RL_NEVER)
        return 0;
    return expiry_us > now_us ? (expiry_us - now_us) / 1000 + 1 : 1;
}

/* Sends a list of commits in as few commands as it can. */
void commits_send(struct nodes *nodes, struct commit *commits);
