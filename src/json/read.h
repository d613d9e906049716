/* All JSON input goes through here, and comes out as cJSON's nodes. A scalar needs no parser, so it
 * is taken from the scan's token. What is nested stays unread, for the caller to walk with a cursor
 * or to have cJSON parse. Nodes point into the text and the arena. */
#pragma once

#include "base/arena.h"
#include "json/scan.h"

#include <cJSON.h>
#include <stdint.h>

/* Types beside cJSON's own. An unread value's text has passed the scan. */
enum {
    JSON_UNREAD_OBJECT = 1 << 12,
    JSON_UNREAD_ARRAY = 1 << 13,
    JSON_SMALL = 1 << 14, /* beside cJSON_Number: it is 1 to 15 digits, so its double is exact */
    JSON_UNREAD = JSON_UNREAD_OBJECT | JSON_UNREAD_ARRAY,
};

/* Once, before any thread starts. */
void json_setup(void);

/* Sets only the value's type and text. */
bool json_read_value(struct json_cursor *cursor, struct arena *arena, cJSON *value,
                     struct error *error);
bool json_read_name(struct json_cursor *cursor, struct arena *arena, struct text *name,
                    struct error *error);
bool json_read_document(struct text text, struct arena *arena, cJSON *value, struct error *error);

/* An unread value read whole, or an unread object read one level deep. Any other stays as it is. */
const cJSON *json_tree(struct arena *arena, const cJSON *value, struct error *error);
const cJSON *json_outline(struct arena *arena, const cJSON *value, struct error *error);

/* Turns // comments into spaces, so that positions stay as they are. */
void json_blank_comments(char *bytes, size_t length);

/* Inline, unlike cJSON's own tests. */
static inline bool json_is(const cJSON *value, int types)
{
    return value->type & types;
}

/* A string's bytes, which need not end in NUL, or anything else as it was written. A cJSON_Raw
 * value is text from a query or a flag, which may stand for a string or a number. */
static inline struct text json_text(const cJSON *value)
{
    return (struct text){value->valuestring, (size_t)value->valueint};
}

/* Adds such text to an object; both strings must outlive it. */
bool json_add_raw(struct arena *arena, cJSON *object, const char *name, const char *value);

struct json_names {
    const char *const *names;
    size_t count;
    uint32_t allowed; /* a bit for each */
};

/* Puts each member of an object at its name's index in `values`; null counts as left out. A member
 * that is repeated, or is not allowed, is an error. */
bool json_members(const cJSON *object, struct json_names names, const cJSON **values,
                  struct error *error);
/* Says that the name is unknown, and which are not. Is false. */
bool json_refuse_name(struct text name, struct json_names names, struct error *error);
