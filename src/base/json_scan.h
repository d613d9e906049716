/* The checks that cJSON does not make, in one pass over a value's tokens: UTF-8, escapes, control
 * characters, the form of numbers, depth and size. The grammar is left to cJSON. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

#define JSON_MAX_DEPTH 8

struct json_cursor {
    const char *start; /* of the document, from which positions in messages count */
    const char *at;
    const char *end;
    size_t max_tokens; /* in one parsed value, whose tree can be 40 times its text */
};

/* Where a number is written, since cJSON keeps only a double. A null is listed as one too. */
struct json_number {
    struct json_number *next;
    struct text text;
};

/* Moves the cursor past one value, and lists its numbers in order if given an arena. */
bool json_scan(struct json_cursor *cursor, struct arena *arena, struct json_number **numbers,
               struct error *error);

void json_syntax_error(const struct json_cursor *cursor, const char *at, const char *problem,
                       struct error *error);
