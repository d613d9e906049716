/* The forms of values, the same in requests, the configuration and flags.
 * Each reader takes a value that is present, and names it in its error. */
#pragma once

#include "json/read.h"

#include <ratelimit/limit.h>

bool read_whole(const cJSON *value, const char *name, int64_t min, int64_t max, int64_t *whole,
                struct error *error);
/* 0 to 10^15 with up to 6 decimals, as its whole part and its millionths. */
bool read_decimal(const cJSON *value, const char *name, int64_t parts[2], struct error *error);
bool read_string(const cJSON *value, const char *name, struct text *string, struct error *error);
bool read_bool(const cJSON *value, const char *name, bool *flag, struct error *error);

/* Seconds, or a string with units, cut to the microsecond. */
bool read_max_wait(const cJSON *value, int64_t *wait_us, struct error *error);
/* The same, from 1 ms to 366 days and never rounded. */
bool read_period(const cJSON *value, const char *name, int64_t *period_us, struct error *error);
/* Rounded to the microsecond. Anything past the year 290,000 reads as INT64_MAX. */
bool read_timestamp(const cJSON *value, int64_t *stamp_us, struct error *error);
/* A user given as an integer may be written out in the arena. */
bool read_user(const cJSON *value, size_t min_bytes, struct arena *arena, struct text *user,
               struct error *error);
