/* How long requests took, as a histogram that one worker writes and any thread reads. */
#pragma once

#include "base/counters.h"

#define LATENCY_BOUNDS 9

static const int64_t latency_bounds_us[LATENCY_BOUNDS] = {10,    50,    250,    1000,   2500,
                                                          10000, 25000, 100000, 1000000};

struct latency {
    _Atomic uint64_t sum_us;
    _Atomic uint64_t counts[LATENCY_BOUNDS + 1];
};

static inline void latency_record(struct latency *latency, size_t requests, int64_t latency_us)
{
    size_t bound = 0;
    while (bound < LATENCY_BOUNDS && latency_us > latency_bounds_us[bound])
        bound++;
    count_alone(&latency->counts[bound], requests);
    count_alone(&latency->sum_us, requests * (uint64_t)latency_us);
}
