/* Tokens come back all at once, when the next calendar period begins. A record holds its period's
 * end, so that a check compares two integers, and a period ends when it was to end. */
#include "core/calendar.h"
#include "core/key.h"
#include "core/record.h"

#include <sys/param.h>

#define MAX_USED (2 * RL_MAX_TOKENS)
#define END_BITS 38 /* enough for the year 10,000; a year's seconds fit the other 25 */

enum value {
    RESETS, /* its unit */
    RESET_DAY,
    ZONE_HASH, /* of its name, which is all that needs storing; 0 for UTC */
    ZONE,
};

enum word {
    USED,
    ENDS, /* when the period does, in Unix seconds, and above that how long the next one is */
    PREVIOUS,
    STATE_WORDS,
};

static const char *const unit_names[UNIT_COUNT] = {"second", "minute", "hour", "day",
                                                   "week",   "month",  "year"};

static const struct zone *zone_of(const int64_t *values)
{
    return (const struct zone *)(intptr_t)values[ZONE]; // NOLINT(performance-no-int-to-ptr)
}

static struct period period_at(const struct limit *limit, int64_t time_s)
{
    const int64_t *values = limit->values;
    struct calendar calendar = {(enum calendar_unit)values[RESETS], (int)values[RESET_DAY],
                                zone_of(values)};
    return calendar_period(calendar, MIN(time_s, INT64_C(1) << (END_BITS - 1)));
}

static int64_t end_s(const struct record *record)
{
    return record->state[ENDS] & ((INT64_C(1) << END_BITS) - 1);
}

static int64_t time_left_us(const struct record *record)
{
    return MAX(end_s(record) * RL_SECOND - record->updated_us, 0);
}

/* Only the limit in force has a calendar, so the next period is left to `begin`. */
static void advance(struct record *record, int64_t elapsed_us)
{
    (void)record, (void)elapsed_us;
}

static void begin(struct record *record)
{
    if (time_left_us(record) > 0)
        return;
    int64_t *state = record->state;
    struct period period = period_at(record->limit, record->updated_us / RL_SECOND);
    state[PREVIOUS] = end_s(record) >= period.start_s ? state[USED] : 0;
    state[USED] = 0;
    state[ENDS] = period.end_s | (period.next_end_s - period.end_s) << END_BITS;
}

static int64_t wait_us(const struct record *record, int64_t tokens)
{
    if (tokens > record->limit->capacity)
        return RL_NEVER;
    return record->state[USED] + tokens <= record->limit->capacity ? 0 : time_left_us(record);
}

static void take(struct record *record, int64_t tokens, int64_t delay_us)
{
    (void)delay_us;
    record->state[USED] = MIN(record->state[USED] + tokens, MAX_USED);
}

static int64_t refund(struct record *record, int64_t tokens)
{
    tokens = MIN(tokens, record->state[USED]);
    record->state[USED] -= tokens;
    return tokens;
}

static struct receipt receipt(const struct record *record, int64_t delay_us)
{
    (void)delay_us;
    return (struct receipt){{end_s(record)}};
}

static bool release(struct record *record, const struct past_take *past, int64_t tokens)
{
    bool is_same_period = past->receipt.words[0] == end_s(record);
    if (is_same_period)
        refund(record, tokens);
    return is_same_period;
}

static struct state describe(const struct record *record)
{
    int64_t used = record->state[USED];
    return (struct state){
        .remaining = MAX(record->limit->capacity - used, 0),
        .reset_after_us = time_left_us(record),
        .used = used,
        .resets_at_s = end_s(record),
        .previous = record->state[PREVIOUS],
    };
}

static int64_t spent(const struct record *record)
{
    return time_left_us(record) > 0 ? record->state[USED] : 0;
}

/* What was used is still shown throughout the next period, for billing. */
static int64_t expires_after_us(const struct record *record)
{
    if (record->state[USED] > 0)
        return time_left_us(record) + (record->state[ENDS] >> END_BITS) * RL_SECOND;
    return record->state[PREVIOUS] > 0 ? time_left_us(record) : 0;
}

static bool is_valid(const struct record *record)
{
    const int64_t *state = record->state;
    return record->state_words == STATE_WORDS && (uint64_t)state[USED] <= MAX_USED &&
           state[ENDS] >= 0 && (uint64_t)state[PREVIOUS] <= MAX_USED;
}

/* Limits. */

static const char *derive(struct limit *limit)
{
    int64_t *values = limit->values;
    if ((uint64_t)values[RESETS] >= UNIT_COUNT || (uint64_t)values[RESET_DAY] > 31)
        return "there is no such calendar";
    if (values[RESETS] != UNIT_MONTH)
        return values[RESET_DAY] ? "reset_day is only for a quota that resets each month" : NULL;
    values[RESET_DAY] = MAX(values[RESET_DAY], 1);
    return NULL;
}

static int64_t span_us(const struct limit *limit, const struct state *state)
{
    struct period period = period_at(limit, state->resets_at_s - 1);
    return (period.end_s - period.start_s) * RL_SECOND;
}

static const char *read_resets(const char *name, int64_t *values)
{
    for (values[RESETS] = 0; values[RESETS] < UNIT_COUNT; values[RESETS]++) {
        if (strcmp(name, unit_names[values[RESETS]]) == 0)
            return NULL;
    }
    return "must be second, minute, hour, day, week, month or year";
}

static const char *write_resets(const int64_t *values)
{
    return unit_names[values[RESETS]];
}

static const char *read_zone(const char *name, int64_t *values)
{
    const struct zone *zone;
    const char *problem = zone_find(name, &zone);
    values[ZONE] = (intptr_t)zone;
    values[ZONE_HASH] = zone ? (int64_t)(name_hash(name, strlen(name)) & UINT32_MAX) : 0;
    return problem;
}

static const char *write_zone(const int64_t *values)
{
    return zone_name(zone_of(values));
}

static const struct member members[] = {
    {"resets", FORM_NAME, 1 << RESETS, .read_name = read_resets, .write_name = write_resets},
    {"time_zone", FORM_NAME, 1 << ZONE_HASH | 1 << ZONE, .may_vary = true, .read_name = read_zone,
     .write_name = write_zone},
    {"reset_day", FORM_WHOLE, 1 << RESET_DAY, .may_vary = true, .most = 31},
    {0},
};

const struct kind quota_kind = {
    .name = "quota",
    .code = 2,
    .members = members,
    .state_words = STATE_WORDS,
    .follows_wall_clock = true,
    .derive = derive,
    .span_us = span_us,
    .is_valid = is_valid,
    .advance = advance,
    .begin = begin,
    .wait_us = wait_us,
    .take = take,
    .refund = refund,
    .receipt = receipt,
    .release = release,
    .describe = describe,
    .spent = spent,
    .expires_after_us = expires_after_us,
};
