/* Growing bytes. Running out of memory is remembered, so a writer checks once, at the end. */
#pragma once

#include "base/digits.h"
#include "base/text.h"

#include <stdint.h>

struct buffer {
    char *bytes;
    size_t length;
    size_t capacity;
    bool failed;
    bool is_fixed;
};

/* A buffer over an array, which fails instead of growing and needs no buffer_finish. */
#define BUFFER_OVER(array)                                                                         \
    {                                                                                              \
        .bytes = (array), .capacity = sizeof(array), .is_fixed = true                              \
    }

void buffer_finish(struct buffer *buffer);
/* Empties it, and keeps its memory unless that is a lot. */
void buffer_clear(struct buffer *buffer);
void buffer_drop_front(struct buffer *buffer, size_t count);
void buffer_insert(struct buffer *buffer, size_t at, struct text text);
bool buffer_grow(struct buffer *buffer, size_t room);

static inline bool buffer_reserve(struct buffer *buffer, size_t room)
{
    return buffer->capacity - buffer->length > room || buffer_grow(buffer, room);
}

/* For many small pieces, which a pointer in a register writes faster: where up to `room` bytes may
 * go, or NULL. Then say where they end. */
static inline char *buffer_begin(struct buffer *buffer, size_t room)
{
    return buffer_reserve(buffer, room) ? buffer->bytes + buffer->length : NULL;
}

static inline void buffer_end(struct buffer *buffer, const char *end)
{
    buffer->length = (size_t)(end - buffer->bytes);
}

static inline void buffer_append(struct buffer *buffer, const void *bytes, size_t length)
{
    if (length > 0 && buffer_reserve(buffer, length)) {
        memcpy(buffer->bytes + buffer->length, bytes, length);
        buffer->length += length;
    }
}

/* Always inlined, so that a literal's length is known and its copy is a few moves. */
ALWAYS_INLINE void buffer_put(struct buffer *buffer, const char *string)
{
    size_t length = strlen(string);
    if (buffer_reserve(buffer, length)) {
        memcpy(buffer->bytes + buffer->length, string, length); // NOLINT(bugprone-not-null-*)
        buffer->length += length;
    }
}

static inline void buffer_put_text(struct buffer *buffer, struct text text)
{
    buffer_append(buffer, text.bytes, text.length);
}

/* Appends another buffer's bytes and its failure, and finishes it. The larger keeps its memory. */
void buffer_absorb(struct buffer *buffer, struct buffer *other);

static inline struct text buffer_text(const struct buffer *buffer)
{
    return (struct text){buffer->bytes ? buffer->bytes : "", buffer->length};
}

/* A buffer over an array must have NUMBER_ROOM to spare for these. */
void buffer_put_integer(struct buffer *buffer, int64_t value);
/* A plain decimal with no exponent and no zeros at its end. */
void buffer_put_decimal(struct buffer *buffer, int64_t whole, int64_t millionths);
void buffer_put_seconds(struct buffer *buffer, int64_t microseconds);
PRINTF_LIKE(2) void buffer_printf(struct buffer *buffer, const char *format, ...);

/* Appends everything up to the end of the file. On failure errno says why. */
bool buffer_read_descriptor(struct buffer *buffer, int descriptor, size_t max_bytes);
bool buffer_read_file(struct buffer *buffer, const char *path, size_t max_bytes);
