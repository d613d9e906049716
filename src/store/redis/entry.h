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

/* An entry's part in its cohort's takes from hot buckets. */
enum demand {
    DEMAND_NONE, /* it names no hot bucket */
    DEMAND_MADE, /* the script will decide */
    DEMAND_GRANTED,
    DEMAND_REFUSED, /* or never made: it gets an answer only if that writes nothing */
};

struct entry {
    STAILQ_ENTRY(entry) link;
    struct pending *pending;
    struct store_request *request;
    int64_t arrived_us; /* on the daemon's clock */
    const char *fault;  /* what it is retired with; NULL if Redis has confirmed its outcome */
    enum demand demand;
    bool needs_compare_and_set; /* its denial starts a block, which is no take */
    size_t guess_count;
    struct guess **guesses; /* by step */
};

STAILQ_HEAD(entries, entry);

static inline bool entry_is_awaited(const struct entry *entry)
{
    return entry->pending->submission != NULL;
}

/* Moves those that have a fault, and returns whether there was one. */
static inline bool entries_retire_faulty(struct entries *entries, struct entries *retired)
{
    struct entries all = STAILQ_HEAD_INITIALIZER(all);
    STAILQ_CONCAT(&all, entries);
    bool has_retired = false;
    for (struct entry *entry; (entry = STAILQ_FIRST(&all));) {
        STAILQ_REMOVE_HEAD(&all, link);
        struct entries *list = entry->fault ? retired : entries;
        STAILQ_INSERT_TAIL(list, entry, link);
        has_retired |= list == retired;
    }
    return has_retired;
}
