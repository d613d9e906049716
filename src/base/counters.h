/* Events that are rare enough for all threads to count in one place. */
#pragma once

#include "base/error.h"

#include <stdatomic.h>
#include <stdint.h>

enum counter {
    COUNT_CONNECTIONS_OPENED,
    COUNT_CONNECTIONS_CLOSED,
    COUNT_IDLE_TIMEOUTS,
    COUNT_ACCEPT_PAUSES,
    COUNT_READ_PAUSES,
    COUNT_BUFFER_DROPS,
    COUNT_TLS_FAILURES,
    COUNT_LATE_TIMESTAMPS,
    COUNT_BLOCKS,
    COUNT_REPEATS,
    COUNT_LATE_SETTLES,
    COUNT_SWEPT_BUCKETS,
    COUNT_RELOADS,
    COUNT_RELOAD_FAILURES,
    COUNT_SAVES,
    COUNT_SAVE_FAILURES,
    COUNT_DAMAGED_STATE_FILES,
    COUNT_DEGRADED_ANSWERS,
    COUNT_STORE_COMMITS,
    COUNT_STORE_CONFLICTS,
    COUNT_STORE_REDIRECTS,
    COUNT_STORE_TIMEOUTS,
    COUNT_STORE_QUEUE_REFUSALS,
    COUNT_STORE_DISCONNECTS,
    COUNTER_COUNT,
};

struct counters {
    _Atomic uint64_t events[COUNTER_COUNT];
    _Atomic uint64_t errors[ERROR_CODE_COUNT];
    _Atomic size_t buffered_bytes; /* held for all connections together */
};

struct counter_kind {
    const char *name;
    const char *help;
};

extern const struct counter_kind counter_kinds[COUNTER_COUNT];

static inline void count_many(struct counters *counters, enum counter counter, uint64_t amount)
{
    atomic_fetch_add_explicit(&counters->events[counter], amount, memory_order_relaxed);
}

static inline void count_one(struct counters *counters, enum counter counter)
{
    count_many(counters, counter, 1);
}

/* For a figure that only one thread writes, which needs no locked instruction. */
static inline void count_alone(_Atomic uint64_t *figure, uint64_t amount)
{
    uint64_t before = atomic_load_explicit(figure, memory_order_relaxed);
    atomic_store_explicit(figure, before + amount, memory_order_relaxed);
}
