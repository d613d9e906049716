/* Numbers read from their digits. A double would turn 1.0000000000000001 into a whole number. */
#pragma once

#include "base/text.h"

#include <stdint.h>

struct decimal {
    int64_t whole; /* stops at DECIMAL_HUGE */
    int32_t millionths;
    bool negative;  /* never set for zero */
    bool finer;     /* a digit past the sixth decimal is not 0 */
    bool rounds_up; /* the seventh decimal is 5 or more */
};

#define DECIMAL_HUGE INT64_C(100000000000000000)

/* The length of the JSON number that `text` starts with, or 0 if there is none. */
size_t decimal_length(struct text text);
/* `text` must be exactly one JSON number. */
struct decimal decimal_read(struct text text);
/* Checks the text too. */
bool decimal_parse(struct text text, struct decimal *number);
bool decimal_parse_integer(struct text text, int64_t min, int64_t max, int64_t *value);

static inline bool decimal_is_whole(const struct decimal *number)
{
    return number->millionths == 0 && !number->finer;
}
