/* A run of borrowed bytes, which need not end in NUL. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <strings.h>

#define LENGTH_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define ALWAYS_INLINE __attribute__((always_inline)) static inline
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

struct text {
    const char *bytes;
    size_t length;
};

static inline struct text text_of(const char *string)
{
    return (struct text){string, strlen(string)};
}

static inline struct text text_between(const char *start, const char *end)
{
    return (struct text){start, (size_t)(end - start)};
}

static inline struct text text_after(struct text text, size_t count)
{
    return (struct text){text.bytes + count, text.length - count};
}

/* Inlined wherever it is called, so that a literal's length is known. */
ALWAYS_INLINE bool text_starts_with(struct text text, const char *prefix)
{
    return text.length >= strlen(prefix) && memcmp(text.bytes, prefix, strlen(prefix)) == 0;
}

ALWAYS_INLINE bool text_is(struct text text, const char *string)
{
    return text.length == strlen(string) && text_starts_with(text, string);
}

static inline bool text_equal(struct text a, struct text b)
{
    return a.length == b.length && memcmp(a.bytes, b.bytes, a.length) == 0;
}

/* Either may be NULL. */
static inline bool same_string(const char *a, const char *b)
{
    return a == b || (a && b && strcmp(a, b) == 0);
}

static inline bool text_is_any_case(struct text text, const char *string)
{
    return text.length == strlen(string) && strncasecmp(text.bytes, string, text.length) == 0;
}

ALWAYS_INLINE bool text_skip_prefix(struct text *text, const char *prefix)
{
    bool found = text_starts_with(*text, prefix);
    if (found)
        *text = text_after(*text, strlen(prefix));
    return found;
}

static inline struct text text_without_bom(struct text text)
{
    text_skip_prefix(&text, "\xEF\xBB\xBF");
    return text;
}

static inline bool is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

static inline bool is_space(char byte)
{
    return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

static inline struct text text_trim_end(struct text text)
{
    while (text.length > 0 && is_space(text.bytes[text.length - 1]))
        text.length--;
    return text;
}

static inline struct text text_trim(struct text text)
{
    while (text.length > 0 && is_space(text.bytes[0]))
        text = text_after(text, 1);
    return text_trim_end(text);
}

/* Returns what comes before the separator, or everything, and leaves in `rest` what follows it. */
static inline struct text text_split(struct text *rest, char separator)
{
    const char *found = rest->length ? memchr(rest->bytes, separator, rest->length) : NULL;
    struct text head = found ? text_between(rest->bytes, found) : *rest;
    if (rest->length)
        *rest = text_after(*rest, head.length + (found != NULL));
    return head;
}

/* For "%.*s" in a message: enough of a caller's text to recognise it by. */
#define TEXT_EXCERPT(text) (int)((text).length < 80 ? (text).length : 80), (text).bytes

/* The length of the UTF-8 character that `text` starts with, or 0 if there is none. */
size_t utf8_character_length(struct text text);
/* Whether it is UTF-8 without NUL. */
bool text_is_utf8(struct text text);
/* 0 to 15, or -1. */
int hex_digit_value(char digit);
/* Into room for as many bytes as `text` has. The result's bytes are NULL if a % lacks its digits.
 */
struct text percent_decode(struct text text, char plus_stands_for, char *room);
