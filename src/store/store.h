/* Where records live. A store applies the rule to them, and never looks at what they hold. */
#pragma once

#include "base/clock.h"
#include "base/counters.h"
#include "core/table.h"
#include "net/loop.h"

struct store_options {
    struct seed seed;
    size_t max_megabytes;
    const char *state_dir; /* NULL to save nothing */
    struct clock *clock;
    struct counters *counters;
};

struct store_request {
    struct store_request *next;
    struct transaction transaction;
    enum failure failure;
    const char *fault; /* if set, why the store could not say; a literal */
};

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
    const char *account;     /* the policy, as policy_name_account calls it; NULL for all */
    record_visitor *visitor; /* on another thread; its key is NULL unless the store has a table */
    void *context;
    struct sweep *sweep; /* optional: the visitor's time, which a store with its own clock sets */
    size_t forgotten;
};

static inline bool store_scan_forgets(void *context, const struct key *key,
                                      const struct record *record)
{
    const struct store_scan *scan = context;
    return (!scan->account || strcmp(scan->account, policy_name_account(key->policy)) == 0) &&
           scan->visitor(scan->context, key, record);
}

struct store_report {
    struct table_usage usage;
    size_t max_bytes;
    int64_t saved_at_us; /* 0 where nothing is saved */
    bool save_failing;
};

/* Those that return bool return true when the job is done already, and nothing will be woken. */
struct store {
    struct table *table; /* NULL unless all its records are in this process */
    bool (*submit)(struct store *store, struct store_submission *submission);
    bool (*scan)(struct store *store, struct store_scan *scan);
    /* Makes what has been applied so far survive a crash, as far as the store can. */
    bool (*persist)(struct store *store, struct store_job *job);
    /* NULL when ready, or else why not. */
    const char *(*trouble)(struct store *store);
    struct store_report (*report)(struct store *store);
    /* No job may be running. Returns false if buckets were lost. */
    bool (*destroy)(struct store *store);
    /* Only in a store whose requests can get a fault: applies one to the last state that this
     * process knew, on the caller's thread. */
    enum failure (*decide_alone)(struct store *store, struct transaction *transaction);

    _Atomic int64_t give_up_us; /* set on stopping: when work with no end in sight is to fail */
};
