/* A thread that calls a function at an interval. */
#pragma once

#include <stdint.h>

struct ticker;

/* Returns NULL if the thread cannot be made. */
struct ticker *ticker_create(int64_t interval_us, void (*tick)(void *), void *context);
/* Makes it tick as soon as it can: once more, if it is ticking now. */
void ticker_hurry(struct ticker *ticker);
/* Waits for a running tick to end. Accepts NULL. */
void ticker_destroy(struct ticker *ticker);
