/* Calendar periods in a time zone. Times are Unix seconds. Any thread may call. */
#pragma once

#include <stdint.h>

enum calendar_unit {
    UNIT_SECOND,
    UNIT_MINUTE,
    UNIT_HOUR,
    UNIT_DAY,
    UNIT_WEEK,
    UNIT_MONTH,
    UNIT_YEAR,
    UNIT_COUNT,
};

/* It lasts as long as the process. NULL stands for UTC. */
struct zone;

/* By its IANA name. Returns what is wrong, or NULL. */
const char *zone_find(const char *name, const struct zone **zone);
const char *zone_name(const struct zone *zone);

struct calendar {
    enum calendar_unit unit;
    int first_day; /* of a month: 1 to 31 */
    const struct zone *zone;
};

struct period {
    int64_t start_s;
    int64_t end_s;
    int64_t next_end_s;
};

struct period calendar_period(struct calendar calendar, int64_t time_s);
