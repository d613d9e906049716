/* The strict scan. It checks what cJSON does not (UTF-8, escapes, control characters, the form of
 * numbers, depth), and gives the place and cause of every mistake. */
#pragma once

#include "base/error.h"

#include <stdint.h>

#define JSON_MAX_DEPTH 8

struct json_cursor {
    const char *start; /* of the document, from which positions in messages count */
    const char *at;
    const char *end;
    int depth;
    bool failed;
    size_t tokens; /* the names and values that it has passed */
};

/* A value as it was written, with its quotes or brackets. */
struct json_token {
    struct text text;
    bool has_escapes;
    int64_t small; /* the value of a number that is 1 to 15 digits and no more; otherwise -1 */
};

static inline struct json_cursor json_cursor_at(struct text text)
{
    text = text_without_bom(text);
    return (struct json_cursor){text.bytes, text.bytes, text.bytes + text.length};
}

/* Skips space. Returns the next byte, or NUL at the end. */
static inline char json_peek(struct json_cursor *cursor)
{
    for (; cursor->at < cursor->end; cursor->at++) {
        if (!is_space(*cursor->at))
            return *cursor->at;
    }
    return '\0';
}

/* Reports the problem at the cursor. Is false. */
bool json_fail(struct json_cursor *cursor, const char *problem, struct error *error);

/* Moves past one value, whatever it holds. */
bool json_scan_value(struct json_cursor *cursor, struct json_token *token, struct error *error);
/* Moves past a member's name and its colon. */
bool json_scan_name(struct json_cursor *cursor, struct json_token *token, struct error *error);
bool json_scan_end(struct json_cursor *cursor, struct error *error);

/* To walk an array or an object: enter it if it is next, and then ask before each item, by its
 * index, whether there is one. After the last, `failed` tells a mistake from the closing bracket.
 */
bool json_enter(struct json_cursor *cursor, char opening);
bool json_has_item(struct json_cursor *cursor, size_t index, char closing, struct error *error);
