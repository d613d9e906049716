#include "base/buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#define KEPT_BYTES ((size_t)1 << 20)
#define READ_BYTES ((size_t)1 << 16)
#define MILLION 1000000

void buffer_finish(struct buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct buffer){0};
}

void buffer_clear(struct buffer *buffer)
{
    if (buffer->capacity > KEPT_BYTES)
        buffer_finish(buffer);
    buffer->length = 0;
    buffer->failed = false;
}

void buffer_drop_front(struct buffer *buffer, size_t count)
{
    buffer->length -= count;
    if (count > 0)
        memmove(buffer->bytes, buffer->bytes + count, buffer->length);
}

void buffer_insert(struct buffer *buffer, size_t at, struct text text)
{
    if (text.length == 0 || !buffer_reserve(buffer, text.length))
        return;
    memmove(buffer->bytes + at + text.length, buffer->bytes + at, buffer->length - at);
    memcpy(buffer->bytes + at, text.bytes, text.length);
    buffer->length += text.length;
}

void buffer_absorb(struct buffer *buffer, struct buffer *other)
{
    if (other->length > buffer->capacity) {
        struct buffer front = *buffer;
        *buffer = *other;
        *other = front;
        buffer_insert(buffer, 0, buffer_text(other));
    } else {
        buffer_put_text(buffer, buffer_text(other));
    }
    buffer->failed |= other->failed;
    buffer_finish(other);
}

bool buffer_grow(struct buffer *buffer, size_t room)
{
    size_t capacity = MAX(buffer->length + room + 64, buffer->capacity * 2);
    char *bytes = buffer->failed || buffer->is_fixed ? NULL : realloc(buffer->bytes, capacity);
    if (!bytes) {
        buffer->failed = true;
        return false;
    }
    buffer->bytes = bytes;
    buffer->capacity = capacity;
    return true;
}

void buffer_put_integer(struct buffer *buffer, int64_t value)
{
    char *to = buffer_begin(buffer, NUMBER_ROOM);
    if (!to)
        return;
    if (value < 0)
        *to++ = '-';
    buffer_end(buffer, write_integer(to, value < 0 ? -(uint64_t)value : (uint64_t)value));
}

void buffer_put_decimal(struct buffer *buffer, int64_t whole, int64_t millionths)
{
    char *to = buffer_begin(buffer, NUMBER_ROOM);
    if (to)
        buffer_end(buffer, write_decimal(to, (uint64_t)whole, (uint32_t)millionths));
}

void buffer_put_seconds(struct buffer *buffer, int64_t microseconds)
{
    buffer_put_decimal(buffer, microseconds / MILLION, microseconds % MILLION);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *formatted;
    int length = vasprintf(&formatted, format, arguments);
    va_end(arguments);
    if (length < 0) {
        buffer->failed = true;
        return;
    }
    buffer_append(buffer, formatted, (size_t)length);
    free(formatted);
}

bool buffer_read_descriptor(struct buffer *buffer, int descriptor, size_t max_bytes)
{
    while (buffer_reserve(buffer, READ_BYTES)) {
        ssize_t count = read(descriptor, buffer->bytes + buffer->length, READ_BYTES);
        if (count <= 0)
            return count == 0;
        buffer->length += (size_t)count;
        if (buffer->length > max_bytes) {
            errno = EFBIG;
            return false;
        }
    }
    errno = ENOMEM;
    return false;
}

bool buffer_read_file(struct buffer *buffer, const char *path, size_t max_bytes)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    bool complete = buffer_read_descriptor(buffer, descriptor, max_bytes);
    int cause = errno;
    close(descriptor);
    errno = cause;
    return complete;
}
