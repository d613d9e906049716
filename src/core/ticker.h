/* A thread that calls a function at an interval. */
#pragma once

#include <stdint.h>

struct rl_ticker;

/* Returns NULL if the thread cannot be made. */
struct rl_ticker *rl_ticker_create(int64_t interval_us, void (*tick)(void *), void *context);
/* Waits for a running tick to end. Accepts NULL. */
void rl_ticker_destroy(struct rl_ticker *ticker);
