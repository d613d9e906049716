#include "base/decimal.h"

#include <sys/param.h>

static const char *skip_digits(const char *at, const char *end)
{
    while (at < end && is_digit(*at))
        at++;
    return at;
}

size_t decimal_length(struct text text)
{
    const char *end = text.bytes + text.length;
    const char *digits = text.bytes + text_starts_with(text, "-");
    const char *at = skip_digits(digits, end);
    if (at == digits || (*digits == '0' && at - digits > 1))
        return 0;
    if (at < end && *at == '.') {
        digits = at + 1;
        at = skip_digits(digits, end);
    }
    if (at > digits && at < end && (*at == 'e' || *at == 'E')) {
        digits = at + 1 + (at + 1 < end && (at[1] == '+' || at[1] == '-'));
        at = skip_digits(digits, end);
    }
    return at == digits ? 0 : (size_t)(at - text.bytes);
}

static int64_t append_digit(int64_t value, int digit)
{
    return MIN(value * 10 + digit, DECIMAL_HUGE);
}

static int64_t read_exponent(struct text text)
{
    bool negative = text_skip_prefix(&text, "-");
    text_skip_prefix(&text, "+");
    int64_t exponent = 0;
    for (size_t i = 0; i < text.length; i++)
        exponent = append_digit(exponent, text.bytes[i] - '0');
    return negative ? -exponent : exponent;
}

/* `place` is the power of ten that the first digit stands for. */
static void read_digits(struct decimal *number, struct text digits, int64_t place)
{
    static const int32_t millionths_at[] = {0, 100000, 10000, 1000, 100, 10, 1};
    for (size_t i = 0; i < digits.length; i++) {
        if (digits.bytes[i] == '.')
            continue;
        int digit = digits.bytes[i] - '0';
        if (place >= 0) {
            number->whole = append_digit(number->whole, digit);
        } else if (place >= -6) {
            number->millionths += digit * millionths_at[-place];
        } else {
            number->finer |= digit != 0;
            number->rounds_up |= place == -7 && digit >= 5;
        }
        place--;
    }
    for (; place >= 0 && number->whole > 0 && number->whole < DECIMAL_HUGE; place--)
        number->whole = append_digit(number->whole, 0);
}

struct decimal decimal_read(struct text text)
{
    bool minus = text_skip_prefix(&text, "-");
    const char *end = text.bytes + text.length;
    const char *point = text.bytes;
    int64_t whole = 0;
    for (; point < end && is_digit(*point); point++)
        whole = append_digit(whole, *point - '0');
    if (point == end)
        return (struct decimal){.whole = whole, .negative = minus && whole > 0};

    struct decimal number = {0};
    const char *digits_end = *point == '.' ? skip_digits(point + 1, end) : point;
    int64_t exponent = digits_end < end ? read_exponent(text_between(digits_end + 1, end)) : 0;
    read_digits(&number, text_between(text.bytes, digits_end), point - text.bytes - 1 + exponent);
    number.negative = minus && (number.whole > 0 || !decimal_is_whole(&number));
    return number;
}

bool decimal_parse(struct text text, struct decimal *number)
{
    if (text.length == 0 || decimal_length(text) != text.length)
        return false;
    *number = decimal_read(text);
    return true;
}

bool decimal_parse_integer(struct text text, int64_t min, int64_t max, int64_t *value)
{
    struct decimal number;
    if (!decimal_parse(text, &number) || !decimal_is_whole(&number))
        return false;
    *value = number.negative ? -number.whole : number.whole;
    return *value >= min && *value <= max;
}
