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

/* A value whose text is all there is to it: a number, null, or a string without escapes. */
struct json_literal {
    struct json_literal *next;
    struct text text;
};

/* Moves the cursor past one value, and lists its literals in order if given an arena. */
bool json_scan(struct json_cursor *cursor, struct arena *arena, struct json_literal **literals,
               struct error *error);

void json_syntax_error(const struct json_cursor *cursor, const char *at, const char *problem,
                       struct error *error);
