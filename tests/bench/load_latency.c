/* A bin is named like a float: a shift, then the leading bits of the value. */
#include "load.h"

enum {
    STEPS = 1 << LATENCY_STEP_BITS
};

void latency_record(struct latency *latency, uint64_t elapsed_ns)
{
    int width = 64 - __builtin_clzll(elapsed_ns | (STEPS - 1));
    uint64_t shift = (uint64_t)width - LATENCY_STEP_BITS;
    latency->bins[shift * STEPS + (elapsed_ns >> shift)]++;
    latency->count++;
    if (elapsed_ns > latency->max_ns) {
        latency->max_ns = elapsed_ns;
    }
}

static uint64_t bin_middle_ns(uint64_t bin)
{
    return ((2 * (bin % STEPS) + 1) << (bin / STEPS)) / 2;
}

double latency_quantile_us(const struct latency *latency, double quantile)
{
    uint64_t rank = (uint64_t)(quantile * (double)latency->count);
    uint64_t seen = 0;
    for (uint64_t bin = 0; bin < LATENCY_BINS; bin++) {
        seen += latency->bins[bin];
        if (seen > rank) {
            uint64_t middle_ns = bin_middle_ns(bin);
            return (double)(middle_ns < latency->max_ns ? middle_ns : latency->max_ns) / 1e3;
        }
    }
    return 0;
}
