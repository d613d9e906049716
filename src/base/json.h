/* All JSON input goes through here: cJSON, made strict and exact, with its trees in an arena. */
#pragma once

#include "base/json_scan.h"

#include <cJSON.h>
#include <stdint.h>

/* Once, before any thread starts. */
void json_setup(void);

/* A whole document. Numbers in the tree point into `text`. */
const cJSON *json_parse(struct arena *arena, struct text text, size_t max_tokens,
                        struct error *error);

/* A document too large for one tree is walked with a cursor, a value at a time. */
struct json_cursor json_cursor_at(struct text text, size_t max_tokens);
const cJSON *json_next_value(struct json_cursor *cursor, struct arena *arena, struct error *error);
/* From just inside the array that is called `name` to just past it, building nothing. */
bool json_skip_array(struct json_cursor *cursor, const char *name, struct error *error);
bool json_accept(struct json_cursor *cursor, char mark);
bool json_expect(struct json_cursor *cursor, char mark, const char *problem, struct error *error);
bool json_expect_end(struct json_cursor *cursor, struct error *error);

/* Turns // comments into spaces, so that positions stay as they are. */
void json_blank_comments(char *bytes, size_t length);

/* Inline, unlike cJSON's own tests. */
static inline bool json_is(const cJSON *value, int types)
{
    return value->type & types;
}

/* A string's bytes, or a number as it was written. A cJSON_Raw value is text from a query or a
 * flag, which may stand for either. */
static inline struct text json_text(const cJSON *value)
{
    return json_is(value, cJSON_Number) ? (struct text){value->valuestring, (size_t)value->valueint}
                                        : text_of(value->valuestring);
}

/* Adds such text to an object; both strings must outlive it. */
bool json_add_raw(struct arena *arena, cJSON *object, const char *name, const char *value);

/* Puts each member of an object at its name's index in `values`; null counts as left out. A member
 * that is repeated, or whose bit is not in `allowed`, is an error. */
struct json_names {
    const char *const *names;
    size_t count;
    uint32_t allowed;
};
bool json_members(const cJSON *object, struct json_names names, const cJSON **values,
                  struct error *error);
