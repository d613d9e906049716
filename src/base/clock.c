#include "base/clock.h"

#include <stdlib.h>
#include <time.h>

/* Two clocks are never read at the same instant, so a difference below this is not a step. */
#define SMALLEST_STEP_US 100000

static int64_t read_us(clockid_t id)
{
    struct timespec time;
    clock_gettime(id, &time);
    return (int64_t)time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

void clock_init(struct clock *clock)
{
    clock->boot_us = read_us(CLOCK_REALTIME) - read_us(CLOCK_BOOTTIME);
    atomic_init(&clock->skew_us, 0);
}

void clock_shift(struct clock *clock, int64_t shift_us)
{
    clock->boot_us += shift_us;
    clock->skew_us -= shift_us;
}

int64_t clock_now_us(const struct clock *clock)
{
    /* Unlike CLOCK_MONOTONIC, this counts a suspension, which is time to refill in. */
    return clock->boot_us + read_us(CLOCK_BOOTTIME);
}

int64_t clock_skew_us(struct clock *clock, int64_t now_us)
{
    int64_t known_us = atomic_load_explicit(&clock->skew_us, memory_order_relaxed);
    if (llabs(read_us(CLOCK_REALTIME_COARSE) - now_us - known_us) < SMALLEST_STEP_US)
        return known_us;

    /* A pause of this thread looks the same, so look again. */
    int64_t skew_us = read_us(CLOCK_REALTIME) - clock_now_us(clock);
    if (llabs(skew_us - known_us) < SMALLEST_STEP_US)
        return known_us;
    atomic_store_explicit(&clock->skew_us, skew_us, memory_order_relaxed);
    return skew_us;
}
