/* Where buckets live. A store applies the rule to steps and never looks at what they ask. */
#pragma once

#include "base/clock.h"
#include "base/counters.h"
#include "core/table.h"
#include "net/loop.h"

struct store_options {
    struct rl_seed seed;
    size_t max_megabytes;
    const char *state_dir; /* NULL to save nothing */
    struct clock *clock;
    struct counters *counters;
};

/* 1 to RL_MAX_TAKES steps, applied all or nothing. */
struct store_request {
    struct store_request *next;
    struct rl_step *steps;
    size_t count;
    struct rl_time time;
    enum rl_status status;
    const char *fault; /* if set, why the store could not say; a literal */
};

/* Visits each request in turn, with its keys in `table` already on their way to the cache. */
void store_visit_prefetched(struct rl_table *table, struct store_request *request,
                            void (*visit)(void *context, struct store_request *), void *context);

/* The caller sets the waker, and keeps the job and all it points to until that is woken. */
struct store_job {
    struct waker waker;
    const char *fault;
    /* The store's own. */
    struct store *store;
    struct task task;
};

/* Requests take effect in order wherever they share a bucket. */
struct store_submission {
    struct store_job job;
    struct store_request *requests;
};

#define FAULT_TOO_MANY_SCANS "too many passes over the buckets are waiting; try again shortly"

struct store_scan {
    struct store_job job;
    const struct rl_space *space; /* NULL for all */
    rl_visitor *visitor;          /* on another thread; its key is NULL unless the store is local */
    void *context;
    size_t forgotten;
};

struct store_report {
    struct rl_table_usage usage;
    size_t max_bytes;
    int64_t saved_at_us; /* 0 where nothing is saved */
    bool save_failing;
};

/* Those that return bool return true when the job is done already, and nothing will be woken. */
struct store {
    bool is_local; /* all its buckets are in this process, so they can be counted */
    bool (*submit)(struct store *store, struct store_submission *submission);
    bool (*scan)(struct store *store, struct store_scan *scan);
    /* Makes what has been applied so far survive a crash, as far as the store can. */
    bool (*persist)(struct store *store, struct store_job *job);
    /* NULL when ready, or else why not. */
    const char *(*trouble)(struct store *store);
    struct store_report (*report)(struct store *store);
    /* No job may be running. Returns false if buckets were lost. */
    bool (*destroy)(struct store *store);

    _Atomic int64_t give_up_us; /* set on stopping: when work with no end in sight is to fail */
};
