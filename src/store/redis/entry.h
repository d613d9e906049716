/* A request on its way through the Redis store. */
#pragma once

#include "store/redis/guesses.h"

/* One submission, which is answered when its last entry is retired or at its deadline. */
struct pending {
    TAILQ_ENTRY(pending) link;
    struct store_submission *submission; /* NULL once answered: its requests are gone */
    int64_t deadline_us;
    size_t open_entries;
    size_t step_count;
};

struct entry {
    STAILQ_ENTRY(entry) link;
    struct pending *pending;
    struct store_request *request;
    int64_t arrived_us; /* on the daemon's clock */
    const char *fault;  /* what it is retired with; NULL if Redis has confirmed its outcome */
    size_t guess_count;
    struct guess **guesses; /* by step */
};

STAILQ_HEAD(entries, entry);

static inline bool entry_is_awaited(const struct entry *entry)
{
    return entry->pending->submission != NULL;
}
