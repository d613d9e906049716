/* Numbers written as text. Each function returns where it stopped, and may write over up to
 * NUMBER_ROOM bytes. */
#pragma once

#include "base/text.h"

#include <endian.h>
#include <stdint.h>

#define NUMBER_ROOM 32
#define EIGHT_DIGITS 100000000

/* The eight digits of a number below 10^8, first one lowest, as the bytes 0 to 9. Each step splits
 * all the numbers in the word at once. */
static inline uint64_t eight_digits(uint32_t value)
{
    uint64_t halves = value / 10000 | (uint64_t)(value % 10000) << 32;
    uint64_t hundreds = (halves * 10486 >> 20) & 0x0000007F0000007F;
    uint64_t pairs = hundreds | (halves - hundreds * 100) << 16;
    uint64_t tens = (pairs * 103 >> 10) & 0x000F000F000F000F;
    return tens | (pairs - tens * 10) << 8;
}

static inline char *write_digits(char *to, uint64_t digits, size_t count)
{
    digits = htole64(digits | 0x3030303030303030);
    memcpy(to, &digits, sizeof(digits));
    return to + count;
}

static inline char *write_short_integer(char *to, uint32_t value)
{
    if (value < 10)
        return write_digits(to, value, 1);
    uint64_t digits = eight_digits(value);
    size_t zeros = (size_t)__builtin_ctzll(digits) / 8;
    return write_digits(to, digits >> zeros * 8, 8 - zeros);
}

static inline char *write_integer(char *to, uint64_t value)
{
    if (value < EIGHT_DIGITS)
        return write_short_integer(to, (uint32_t)value);
    uint64_t high = value / EIGHT_DIGITS;
    if (high < EIGHT_DIGITS) {
        to = write_short_integer(to, (uint32_t)high);
    } else {
        to = write_short_integer(to, (uint32_t)(high / EIGHT_DIGITS));
        to = write_digits(to, eight_digits((uint32_t)(high % EIGHT_DIGITS)), 8);
    }
    return write_digits(to, eight_digits((uint32_t)(value % EIGHT_DIGITS)), 8);
}

/* With no exponent, and no zeros at its end. */
static inline char *write_decimal(char *to, uint64_t whole, uint32_t millionths)
{
    to = write_integer(to, whole);
    if (millionths == 0)
        return to;
    uint64_t digits = eight_digits(millionths * 100);
    *to = '.';
    return write_digits(to + 1, digits, 8 - (size_t)__builtin_clzll(digits) / 8);
}

static inline char *write_seconds(char *to, uint64_t microseconds)
{
    return write_decimal(to, microseconds / 1000000, (uint32_t)(microseconds % 1000000));
}

ALWAYS_INLINE char *write_literal(char *to, const char *literal)
{
    size_t length = strlen(literal);
    memcpy(to, literal, length); // NOLINT(bugprone-not-null-*)
    return to + length;
}
