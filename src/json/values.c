#include "json/values.h"

#include "base/decimal.h"
#include "core/wide.h"

#include <inttypes.h>
#include <stdio.h>

#define MAX_INTEGER_USER ((INT64_C(1) << 53) - 1)
#define DURATION_FORMS                                                                             \
    "a number of seconds, or a string with units, such as \"250ms\", \"90s\", \"1h30m\" or "       \
    "\"30d\""

/* Every number here is at least 0. */
static inline bool is_number(const cJSON *value, struct decimal *number)
{
    if (json_is(value, JSON_SMALL))
        *number = (struct decimal){.whole = (int64_t)value->valuedouble};
    else if (json_is(value, cJSON_Number))
        *number = decimal_read(json_text(value));
    else if (!json_is(value, cJSON_Raw) || !decimal_parse(json_text(value), number))
        return false;
    return !number->negative;
}

static bool is_quoted_number(const cJSON *value)
{
    struct decimal number;
    return json_is(value, cJSON_String) && decimal_parse(json_text(value), &number);
}

/* Adds to the message where the quotes are at fault. Is false. */
static bool blame_quotes(const cJSON *value, struct error *error)
{
    if (is_quoted_number(value))
        error_append(error, ", not a string: write %.*s without quotes",
                     TEXT_EXCERPT(json_text(value)));
    return false;
}

bool read_whole(const cJSON *value, const char *name, int64_t min, int64_t max, int64_t *whole,
                struct error *error)
{
    struct decimal number;
    if (is_number(value, &number) && decimal_is_whole(&number) && number.whole >= min &&
        number.whole <= max) {
        *whole = number.whole;
        return true;
    }
    error_set(error, ERROR_INVALID_REQUEST, "%s must be a whole number from %" PRId64, name, min);
    if (max == RL_MAX_TOKENS)
        error_append(error, " to 10^15");
    else
        error_append(error, " to %" PRId64, max);
    return blame_quotes(value, error);
}

bool read_decimal(const cJSON *value, const char *name, int64_t parts[2], struct error *error)
{
    struct decimal number = {0};
    if (is_number(value, &number) && !number.finer &&
        number.whole + (number.millionths > 0) <= RL_MAX_TOKENS) {
        parts[0] = number.whole;
        parts[1] = number.millionths;
        return true;
    }
    error_set(error, ERROR_INVALID_REQUEST,
              "%s must be a number from 0 to 10^15 with up to 6 decimals%s", name,
              number.finer ? " (for a third of a token a second, give refill 1 and period 3)" : "");
    return blame_quotes(value, error);
}

bool read_string(const cJSON *value, const char *name, struct text *string, struct error *error)
{
    if (!json_is(value, cJSON_String | cJSON_Raw) || json_text(value).length == 0)
        return FAIL(error, "%s must be a string that is not empty", name);
    *string = json_text(value);
    return true;
}

bool read_bool(const cJSON *value, const char *name, bool *flag, struct error *error)
{
    *flag = json_is(value, cJSON_True);
    return *flag || json_is(value, cJSON_False) || FAIL(error, "%s must be true or false", name);
}

/* Takes a unit off the text, and returns its milliseconds, or 0 if there is none. */
static int64_t take_unit(struct text *text)
{
    static const struct {
        const char *suffix;
        int64_t milliseconds;
    } units[] = {{"ms", 1}, {"s", 1000}, {"m", 60000}, {"h", 3600000}, {"d", 86400000}};
    for (size_t i = 0; i < LENGTH_OF(units); i++) {
        if (text_skip_prefix(text, units[i].suffix))
            return units[i].milliseconds;
    }
    return 0;
}

/* `exact` says whether it is a whole number of microseconds. */
static bool is_duration(const cJSON *value, int64_t *duration_us, bool *exact)
{
    if (!json_is(value, cJSON_Number | cJSON_String | cJSON_Raw))
        return false;
    struct text rest = json_text(value);
    bool is_seconds = !json_is(value, cJSON_String) && decimal_length(rest) == rest.length;
    wide nanos = 0;
    *exact = true;
    /* Units come largest first, and each once. */
    int64_t last_unit_ms = INT64_MAX;
    do {
        if (last_unit_ms != INT64_MAX && rest.length > 1 && rest.bytes[0] == '0' &&
            is_digit(rest.bytes[1]))
            rest = text_after(rest, 1); /* as in 1h05m */
        size_t length = decimal_length(rest);
        if (length == 0)
            return false;
        struct decimal number = decimal_read((struct text){rest.bytes, length});
        rest = text_after(rest, length);
        int64_t unit_ms = is_seconds ? 1000 : take_unit(&rest);
        if (number.negative || unit_ms == 0 || unit_ms >= last_unit_ms)
            return false;
        nanos += ((wide)number.whole * 1000000 + number.millionths) * unit_ms;
        *exact &= !number.finer;
        last_unit_ms = unit_ms;
    } while (rest.length > 0);

    if (nanos > (wide)RL_MAX_PERIOD * 1000)
        return false;
    *duration_us = (int64_t)nanos / 1000;
    *exact &= (int64_t)nanos % 1000 == 0;
    return true;
}

static bool refuse_duration(const cJSON *value, const char *name, const char *shortest,
                            struct error *error)
{
    /* In quotes it could be meant in any unit. */
    if (is_quoted_number(value))
        return FAIL(error, "%s must be given a unit, as in \"%.*ss\", or be seconds without quotes",
                    name, TEXT_EXCERPT(json_text(value)));
    return FAIL(error, "%s must be from %s to 366 days: " DURATION_FORMS, name, shortest);
}

bool read_max_wait(const cJSON *value, int64_t *wait_us, struct error *error)
{
    bool exact;
    return is_duration(value, wait_us, &exact) || refuse_duration(value, "max_wait", "0", error);
}

bool read_period(const cJSON *value, const char *name, int64_t *period_us, struct error *error)
{
    bool exact;
    if (!is_duration(value, period_us, &exact) || *period_us < RL_MIN_PERIOD)
        return refuse_duration(value, name, "1 ms", error);
    return exact || FAIL(error, "%s must be a whole number of microseconds", name);
}

bool read_timestamp(const cJSON *value, int64_t *stamp_us, struct error *error)
{
    struct decimal number;
    if (!is_number(value, &number)) {
        error_set(error, ERROR_INVALID_REQUEST,
                  "timestamp must be a number of seconds, at least 0");
        return blame_quotes(value, error);
    }
    *stamp_us = number.whole >= INT64_MAX / RL_SECOND
                    ? INT64_MAX
                    : number.whole * RL_SECOND + number.millionths + number.rounds_up;
    return true;
}

static bool read_integer_user(const cJSON *value, struct arena *arena, struct text *user,
                              struct error *error)
{
    if (json_is(value, JSON_SMALL)) {
        *user = json_text(value);
        return true;
    }
    int64_t number;
    if (!json_is(value, cJSON_Number) ||
        !decimal_parse_integer(json_text(value), -MAX_INTEGER_USER, MAX_INTEGER_USER, &number))
        return FAIL(error, "user must be a string, or an integer below 2^53");
    char plain[24];
    user->length = (size_t)snprintf(plain, sizeof(plain), "%" PRId64, number);
    user->bytes = arena_copy(arena, (struct text){plain, user->length});
    return user->bytes || FAIL_NO_MEMORY(error);
}

bool read_user(const cJSON *value, size_t min_bytes, struct arena *arena, struct text *user,
               struct error *error)
{
    if (!json_is(value, cJSON_String | cJSON_Raw))
        return read_integer_user(value, arena, user, error);
    *user = json_text(value);
    if (user->length < min_bytes || user->length > RL_MAX_KEY_BYTES)
        return FAIL(error, "user must be %zu to 1,024 bytes long, not %zu", min_bytes,
                    user->length);
    return true;
}
