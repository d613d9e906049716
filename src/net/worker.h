/* One thread and the connections that it serves. */
#pragma once

#include "base/clock.h"
#include "base/counters.h"
#include "net/protocol.h"

#define READ_BYTES ((size_t)1 << 16)
#define STOP_GRACE_US 3000000 /* for what had begun when stopping did */

struct net_bounds {
    int64_t request_us;
    int64_t long_request_us;
    int64_t idle_us;
    size_t buffered_bytes; /* for all connections together */
};

#define NET_BOUNDS ((struct net_bounds){10000000, 60000000, 300000000, (size_t)256 << 20})

/* What all workers share. */
struct net_context {
    struct protocol *protocol;
    struct net_bounds bounds;
    struct clock *clock;
    struct counters *counters;
};

struct connection;

struct worker {
    const struct net_context *context;
    size_t index;
    struct loop loop;
    struct event *tick;
    struct task stop_task;
    struct task pause_task;
    pthread_barrier_t *barrier; /* where it pauses */
    int64_t stopping_since_us;  /* 0 while running */
    LIST_HEAD(, connection) connections;
    _Atomic size_t connection_count; /* with those still on their way to it */

    struct connection *soon[MAX_SOON];
    size_t soon_count;
    struct event *serve_soon;

    /* Lent to one connection at a time, so that an idle one holds no buffers. */
    struct buffer output;
    char input[READ_BYTES];
};
