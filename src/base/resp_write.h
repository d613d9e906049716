/* The Redis protocol's framing, which is the same for commands to Redis and replies to clients. */
#pragma once

#include "base/buffer.h"

/* `mark` is ":" for an integer, or "*" for the count of an array's items. */
static inline void resp_put_number(struct buffer *out, const char *mark, int64_t number)
{
    char *to = buffer_begin(out, NUMBER_ROOM);
    if (!to)
        return;
    to = write_literal(to, mark);
    if (number < 0)
        *to++ = '-';
    to = write_integer(to, number < 0 ? -(uint64_t)number : (uint64_t)number);
    buffer_end(out, write_literal(to, "\r\n"));
}

static inline void resp_put_bulk(struct buffer *out, struct text text)
{
    resp_put_number(out, "$", (int64_t)text.length);
    buffer_put_text(out, text);
    buffer_put(out, "\r\n");
}
