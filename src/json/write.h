/* The parts of JSON output that need care. The rest is written as literals. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Bytes that are not UTF-8 become U+FFFD. */
void json_put_string(struct buffer *out, struct text text);
void json_put_error(struct buffer *out, const struct error *error);

static inline void json_put_bool(struct buffer *out, bool value)
{
    if (value)
        buffer_put(out, "true");
    else
        buffer_put(out, "false");
}
