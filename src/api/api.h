/* What every operation works with, whichever protocol asked for it. */
#pragma once

#include "base/clock.h"
#include "metrics/latency.h"
#include "metrics/tally.h"
#include "policy/settings.h"
#include "store/store.h"

/* The policies that no configuration names, because their callers bring the limit. */
enum unnamed {
    UNNAMED_OWN,
    UNNAMED_THROTTLE,
    UNNAMED_COUNT,
};

struct api_worker {
    alignas(64) struct batch *spare_batches;
    size_t spare_count;
    struct latency latency;
};

struct api {
    struct settings *settings; /* borrowed; replaced only while the workers are paused */
    struct store *store;
    struct clock *clock;
    struct counters *counters;
    struct api_worker *workers;
    size_t worker_count;

    struct pool *small_replays;
    struct pool *large_replays;
    int64_t started_us;
    void *tallies; /* a tsearch tree of their names */
    struct policy unnamed[UNNAMED_COUNT];
};

/* The caller sets store, clock, counters and worker_count first. Finish it even on failure, once
 * no worker has spare batches. */
bool api_init(struct api *api);
void api_finish(struct api *api);

/* Gives each policy its tally. Workers may be running. */
bool api_prepare(struct api *api, struct settings *settings);
