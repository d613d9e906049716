/* The forms of values, the same in requests, the configuration and flags.
 * Each reader takes a value that is present, and names it in its error. */
#pragma once

#include "base/json.h"
#include "core/rule.h"

bool read_whole(const cJSON *value, const char *name, int64_t min, int64_t max, int64_t *whole,
                struct error *error);
bool read_string(const cJSON *value, const char *name, const char **string, struct error *error);
bool read_bool(const cJSON *value, const char *name, bool *flag, struct error *error);

/* Seconds, or a string with a unit, cut to the microsecond. */
bool read_max_wait(const cJSON *value, int64_t *wait_us, struct error *error);
/* The same, from 1 ms to 366 days and never rounded. */
bool read_period(const cJSON *value, const char *name, int64_t *period_us, struct error *error);
/* Rounded to the microsecond. Anything past the year 290,000 reads as INT64_MAX. */
bool read_timestamp(const cJSON *value, int64_t *stamp_us, struct error *error);
/* A user given as an integer is written out in the arena. */
bool read_user(const cJSON *value, size_t min_bytes, struct arena *arena, struct text *user,
               struct error *error);

struct limit_values {
    const cJSON *capacity;
    const cJSON *refill;
    const cJSON *period;
};

/* Sets the members of `limit` whose values are present, and does not work out its rate. */
bool read_limit_members(struct limit_values values, struct rl_limit *limit, struct error *error);
/* The same, where capacity and refill are required and the period defaults to a second. */
bool read_limit_whole(struct limit_values values, struct rl_limit *limit, struct error *error);
bool work_out_rate(struct rl_limit *limit, struct error *error);

static inline bool read_limit(struct limit_values values, struct rl_limit *limit,
                              struct error *error)
{
    return read_limit_whole(values, limit, error) && work_out_rate(limit, error);
}
