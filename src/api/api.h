/* What every operation works with, whichever protocol asked for it. */
#pragma once

#include "api/settings.h"
#include "api/tally.h"
#include "base/clock.h"
#include "base/counters.h"
#include "store/store.h"

#define LATENCY_BUCKETS 9

struct api_worker {
    alignas(64) struct batch *spare_batches;
    size_t spare_count;
    _Atomic uint64_t latency_counts[LATENCY_BUCKETS + 1];
    _Atomic uint64_t latency_sum_us;
};

struct api {
    struct settings *settings; /* borrowed; replaced only while the workers are paused */
    struct store *store;
    struct clock *clock;
    struct counters *counters;
    struct pool *replayers;
    int64_t started_us;

    void *tallies; /* a tsearch tree of their names */
    struct tally *own_limits;
    struct policy throttle; /* the space of CL.THROTTLE, whose callers bring the limit */

    size_t worker_count;
    struct api_worker *workers;
};

/* The caller sets store, clock, counters and worker_count first. Finish it even on failure. */
bool api_init(struct api *api);
void api_finish(struct api *api);

/* Gives each policy its tally. Workers may be running. */
bool api_prepare(struct api *api, struct settings *settings);
