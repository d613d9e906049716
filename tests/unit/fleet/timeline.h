/* Time that passes only from one happening to the next. It stands in for the clock and libevent. */
#pragma once

#include <event2/event.h>
#include <stdint.h>

void timeline_start(int64_t now_us, uint64_t seed);
int64_t timeline_now_us(void);
/* Those of one instant run in the order they were added. */
void timeline_add(int64_t at_us, event_callback_fn callback, void *argument);
/* Until nothing is left to happen. */
void timeline_run(void);

/* From `least` to `most`, as the seed has it. */
int64_t draw(int64_t least, int64_t most);
