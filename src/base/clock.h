/* The daemon's clock: Unix time as it was at start-up, running on without ever stepping. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

struct clock {
    int64_t boot_us; /* Unix time at which the machine's uptime was 0 */
    _Atomic int64_t skew_us;
};

void clock_init(struct clock *clock);
/* Moves it, to go on from another daemon's. No other thread may be reading it. */
void clock_shift(struct clock *clock, int64_t shift_us);
int64_t clock_now_us(const struct clock *clock);
/* How far the wall clock has stepped ahead since start-up. `now_us` must be fresh. */
int64_t clock_skew_us(struct clock *clock, int64_t now_us);
