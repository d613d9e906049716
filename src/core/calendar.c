#include "core/calendar.h"

#include <stdbool.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#define DAY_S 86400
#define THURSDAY 3                        /* 1 January 1970, in days after a Monday */
#define MAX_OFFSET_S (INT64_C(26) * 3600) /* no zone is further from UTC */
#define MEMOS 64

#if HAVE_TIME_ZONES
#include <glib.h>

struct zone {
    const char *name;
    GTimeZone *rules;
};

/* By its file, since GLib would also take an offset or a POSIX rule for a name. */
static GTimeZone *load_rules(const char *name)
{
    if (!g_ascii_isupper(name[0]) || strchr(name, '.'))
        return NULL;
    const char *directory = g_getenv("TZDIR");
    char *path = g_build_filename(directory ? directory : "/usr/share/zoneinfo", name, NULL);
    GTimeZone *rules = g_time_zone_new_identifier(path);
    g_free(path);
    return rules;
}

static const struct zone *find_named_zone(const char *name)
{
    /* Records outlive the settings that named their zone, so zones are never freed. */
    static GMutex mutex;
    static GData *zones;
    g_mutex_lock(&mutex);
    struct zone *zone = g_datalist_get_data(&zones, name);
    GTimeZone *rules = zone ? NULL : load_rules(name);
    if (rules) {
        zone = g_new(struct zone, 1);
        *zone = (struct zone){g_intern_string(name), rules};
        g_datalist_set_data(&zones, name, zone);
    }
    g_mutex_unlock(&mutex);
    return zone;
}

static int64_t offset_at(const struct zone *zone, int64_t time_s)
{
    if (!zone)
        return 0;
    int interval = g_time_zone_find_interval(zone->rules, G_TIME_TYPE_UNIVERSAL, time_s);
    return g_time_zone_get_offset(zone->rules, interval);
}

#define UNKNOWN_ZONE "must be an IANA name that tzdata has, such as Europe/Berlin"
#else
struct zone {
    const char *name;
};
#define find_named_zone(name) NULL
#define offset_at(zone, time_s) ((void)(zone), (void)(time_s), INT64_C(0))
#define UNKNOWN_ZONE "must be UTC in this build: for others, build it with GLib"
#endif

const char *zone_find(const char *name, const struct zone **zone)
{
    bool is_utc = strcmp(name, "UTC") == 0;
    *zone = is_utc ? NULL : find_named_zone(name);
    return is_utc || *zone ? NULL : UNKNOWN_ZONE;
}

const char *zone_name(const struct zone *zone)
{
    return zone ? zone->name : "UTC";
}

/* Local times: what the zone's clocks show, counted in seconds as if that were UTC. */

static int64_t round_down(int64_t value, int64_t step)
{
    return value - (value % step + step) % step;
}

/* `month` may lie outside the year. A month that is too short has its last day instead. */
static int64_t local_start_of_month(int year, int month, int day)
{
    int64_t last_s = timegm(&(struct tm){.tm_year = year, .tm_mon = month + 1, .tm_mday = 0});
    return MIN(timegm(&(struct tm){.tm_year = year, .tm_mon = month, .tm_mday = day}), last_s);
}

/* The start of the period with that local time in it, or with `ahead` 1 that of the next. */
static int64_t local_start(struct calendar calendar, int64_t local_s, int ahead)
{
    static const int64_t lengths_s[] = {1, 60, 3600, DAY_S, 7 * (int64_t)DAY_S};
    if (calendar.unit <= UNIT_WEEK) {
        int64_t length_s = lengths_s[calendar.unit];
        int64_t shift_s = calendar.unit == UNIT_WEEK ? THURSDAY * DAY_S : 0;
        return round_down(local_s + shift_s, length_s) - shift_s + ahead * length_s;
    }
    struct tm date;
    gmtime_r(&(time_t){local_s}, &date);
    if (calendar.unit == UNIT_YEAR)
        return local_start_of_month(date.tm_year + ahead, 0, 1);
    bool has_begun = local_start_of_month(date.tm_year, date.tm_mon, calendar.first_day) <= local_s;
    return local_start_of_month(date.tm_year, date.tm_mon - !has_begun + ahead, calendar.first_day);
}

/* The first instant with another offset, given that `after_s` has one. */
static int64_t clock_change(const struct zone *zone, int64_t before_s, int64_t after_s)
{
    int64_t offset_s = offset_at(zone, before_s);
    while (after_s - before_s > 1) {
        int64_t middle_s = before_s + (after_s - before_s) / 2;
        *(offset_at(zone, middle_s) == offset_s ? &before_s : &after_s) = middle_s;
    }
    return after_s;
}

/* The first instant from `time_s` on at which the clocks show that local time, or have jumped it.
 * Where they are put back to the start of an hour or less, that begins a period too. */
static int64_t first_instant(struct calendar calendar, int64_t local_s, int64_t time_s)
{
    if (calendar.unit >= UNIT_DAY)
        time_s = MAX(time_s, local_s - MAX_OFFSET_S);
    for (;;) {
        int64_t offset_s = offset_at(calendar.zone, time_s);
        int64_t reached_s = MAX(local_s - offset_s, time_s);
        if (offset_at(calendar.zone, reached_s) == offset_s)
            return reached_s;
        time_s = clock_change(calendar.zone, time_s, reached_s);
        if (calendar.unit < UNIT_DAY) {
            int64_t shown_s = time_s + offset_at(calendar.zone, time_s);
            local_s = MIN(local_s, local_start(calendar, shown_s - 1, 1));
        }
    }
}

static int64_t end_of_period(struct calendar calendar, int64_t time_s)
{
    int64_t local_s = time_s + offset_at(calendar.zone, time_s);
    return first_instant(calendar, local_start(calendar, local_s, 1), time_s);
}

struct period calendar_period(struct calendar calendar, int64_t time_s)
{
    /* Every new user asks for the same period, and GLib searches a zone's whole history. */
    static _Thread_local struct memo {
        struct calendar calendar;
        int64_t from_s;
        struct period period;
    } memos[MEMOS];
    uintptr_t hash =
        (uintptr_t)calendar.zone / 16 + (uintptr_t)calendar.first_day * 7 + calendar.unit;
    struct memo *memo = &memos[hash % MEMOS];
    if (memo->calendar.unit == calendar.unit && memo->calendar.first_day == calendar.first_day &&
        memo->calendar.zone == calendar.zone && time_s >= memo->from_s &&
        time_s < memo->period.end_s)
        return memo->period;

    int64_t local_s = time_s + offset_at(calendar.zone, time_s);
    int64_t local_start_s = local_start(calendar, local_s, 0);
    struct period period = {time_s - (local_s - local_start_s), end_of_period(calendar, time_s)};
    if (calendar.unit >= UNIT_DAY)
        period.start_s = first_instant(calendar, local_start_s, local_start_s - MAX_OFFSET_S);
    period.next_end_s = end_of_period(calendar, period.end_s);
    /* Around a change of the clocks, an earlier time may have had an end of its own. */
    bool is_plain = end_of_period(calendar, period.start_s) == period.end_s;
    *memo = (struct memo){calendar, is_plain ? period.start_s : time_s, period};
    return period;
}
