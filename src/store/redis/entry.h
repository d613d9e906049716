/* A request on its way through the Redis store. */
#pragma once

#include "store/redis/claims.h"

/* One submission, which is answered when its last entry is retired or at its deadline. */
struct ticket {
    TAILQ_ENTRY(ticket) link;
    struct store_submission *submission; /* NULL once answered: its requests are gone */
    int64_t deadline_us;
    size_t open_entries;
    size_t step_count;
};

struct entry {
    STAILQ_ENTRY(entry) link;
    struct ticket *ticket;
    struct store_request *request;
    const char *fault; /* what it is retired with; NULL if Redis has confirmed its outcome */
    size_t claim_count;
    struct claim **claims; /* by step */
};

STAILQ_HEAD(entries, entry);

static inline bool entry_is_awaited(const struct entry *entry)
{
    return entry->ticket->submission != NULL;
}
