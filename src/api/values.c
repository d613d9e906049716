#include "api/values.h"

#include "base/decimal.h"
#include "core/wide.h"

#include <inttypes.h>
#include <stdio.h>

#define MAX_INTEGER_USER ((INT64_C(1) << 53) - 1)
#define DURATION_FORMS                                                                             \
    "a number of seconds, or a string with a unit, such as \"250ms\", \"90s\", \"15m\", \"1h\" "   \
    "or \"30d\""

static bool read_decimal(const cJSON *value, struct decimal *number)
{
    if (!json_is(value, cJSON_Number))
        return json_is(value, cJSON_Raw) && decimal_parse(json_text(value), number);
    *number = decimal_read(json_text(value));
    return true;
}

bool read_whole(const cJSON *value, const char *name, int64_t min, int64_t max, int64_t *whole,
                struct error *error)
{
    struct decimal number;
    if (read_decimal(value, &number) && decimal_is_whole(&number) && !number.negative &&
        number.whole >= min && number.whole <= max) {
        *whole = number.whole;
        return true;
    }
    if (max == RL_MAX_TOKENS)
        return FAIL(error, "%s must be a whole number from %" PRId64 " to 10^15", name, min);
    return FAIL(error, "%s must be a whole number from %" PRId64 " to %" PRId64, name, min, max);
}

bool read_string(const cJSON *value, const char *name, const char **string, struct error *error)
{
    if (!json_is(value, cJSON_String | cJSON_Raw) || value->valuestring[0] == '\0')
        return FAIL(error, "%s must be a string that is not empty", name);
    *string = value->valuestring;
    return true;
}

bool read_bool(const cJSON *value, const char *name, bool *flag, struct error *error)
{
    *flag = json_is(value, cJSON_True);
    return *flag || json_is(value, cJSON_False) || FAIL(error, "%s must be true or false", name);
}

/* `exact` says whether it is a whole number of microseconds. */
static bool read_duration(const cJSON *value, int64_t *duration_us, bool *exact)
{
    static const struct {
        const char *suffix;
        int64_t milliseconds;
    } units[] = {{"", 1000}, {"ms", 1}, {"s", 1000}, {"m", 60000}, {"h", 3600000}, {"d", 86400000}};

    if (!json_is(value, cJSON_Number | cJSON_String | cJSON_Raw))
        return false;
    struct text text = json_text(value);
    size_t length = decimal_length(text);
    /* "60" in quotes could be meant in any unit. */
    if (length == 0 || (json_is(value, cJSON_String) && length == text.length))
        return false;
    struct decimal number = decimal_read((struct text){text.bytes, length});
    for (size_t i = 0; i < LENGTH_OF(units) && !number.negative; i++) {
        if (!text_is(text_after(text, length), units[i].suffix))
            continue;
        rl_wide nanos =
            ((rl_wide)number.whole * 1000000 + number.millionths) * units[i].milliseconds;
        if (nanos > (rl_wide)RL_MAX_PERIOD * 1000)
            return false;
        *duration_us = (int64_t)nanos / 1000;
        *exact = !number.finer && (int64_t)nanos % 1000 == 0;
        return true;
    }
    return false;
}

bool read_max_wait(const cJSON *value, int64_t *wait_us, struct error *error)
{
    bool exact;
    return read_duration(value, wait_us, &exact) ||
           FAIL(error, "max_wait must be from 0 to 366 days: " DURATION_FORMS);
}

bool read_period(const cJSON *value, const char *name, int64_t *period_us, struct error *error)
{
    bool exact;
    if (!read_duration(value, period_us, &exact) || *period_us < RL_MIN_PERIOD)
        return FAIL(error, "%s must be from 1 ms to 366 days: " DURATION_FORMS, name);
    return exact || FAIL(error, "%s must be a whole number of microseconds", name);
}

bool read_timestamp(const cJSON *value, int64_t *stamp_us, struct error *error)
{
    struct decimal number;
    if (!read_decimal(value, &number) || number.negative)
        return FAIL(error, "timestamp must be a number of seconds, at least 0");
    *stamp_us = number.whole >= INT64_MAX / RL_SECOND
                    ? INT64_MAX
                    : number.whole * RL_SECOND + number.millionths + number.rounds_up;
    return true;
}

bool read_user(const cJSON *value, size_t min_bytes, struct arena *arena, struct text *user,
               struct error *error)
{
    if (json_is(value, cJSON_String | cJSON_Raw)) {
        *user = text_of(value->valuestring);
        return (user->length >= min_bytes && user->length <= RL_MAX_KEY_BYTES) ||
               FAIL(error, "user must be %zu to 1,024 bytes long, not %zu", min_bytes,
                    user->length);
    }
    int64_t number;
    if (!json_is(value, cJSON_Number) ||
        !decimal_parse_integer(json_text(value), -MAX_INTEGER_USER, MAX_INTEGER_USER, &number))
        return FAIL(error, "user must be a string, or an integer below 2^53");

    *user = json_text(value);
    char digits[24];
    /* Nearly always it is written plainly already. */
    if (number == 0 || memchr(user->bytes, '.', user->length) ||
        memchr(user->bytes, 'e', user->length) || memchr(user->bytes, 'E', user->length))
        *user = (struct text){digits, (size_t)snprintf(digits, sizeof(digits), "%" PRId64, number)};
    user->bytes = arena_copy(arena, *user);
    return user->bytes || FAIL_NO_MEMORY(error);
}

static bool read_refill(const cJSON *value, struct rl_limit *limit, struct error *error)
{
    struct decimal number;
    if (!read_decimal(value, &number) || number.negative || number.finer ||
        number.whole + (number.millionths > 0) > RL_MAX_TOKENS)
        return FAIL(error,
                    "refill must be a number from 0 to 10^15 with up to 6 decimals, as in 0.5 "
                    "(for a third of a token a second, give refill 1 and period 3)");
    limit->refill = number.whole;
    limit->refill_millionths = number.millionths;
    return true;
}

bool read_limit_members(struct limit_values values, struct rl_limit *limit, struct error *error)
{
    return (!values.capacity ||
            read_whole(values.capacity, "capacity", 1, RL_MAX_TOKENS, &limit->capacity, error)) &&
           (!values.refill || read_refill(values.refill, limit, error)) &&
           (!values.period || read_period(values.period, "period", &limit->period_us, error));
}

bool read_limit_whole(struct limit_values values, struct rl_limit *limit, struct error *error)
{
    if (!values.capacity || !values.refill)
        return FAIL(error, "%s is missing: a limit is capacity, refill and an optional period",
                    values.capacity ? "refill" : "capacity");
    *limit = (struct rl_limit){.period_us = RL_SECOND};
    return read_limit_members(values, limit, error);
}

bool work_out_rate(struct rl_limit *limit, struct error *error)
{
    enum rl_status status = rl_limit_init_exact(limit, limit->capacity, limit->refill,
                                                limit->refill_millionths, limit->period_us);
    return status == RL_OK || FAIL(error, "%s", rl_status_text(status));
}
