/* Keys and values as they lie in Redis. docs/redis-store.md gives the format. */
#pragma once

#include "base/buffer.h"
#include "core/key.h"
#include "store/codec.h"

#define REDIS_SLOTS 16384
#define WRITER_BYTES 4
#define WRITER_BITS 0x7F7F7F7F /* so that no value ends as a mark does */
#define MARK_BYTES 2

void redis_key_put(struct buffer *out, const char *prefix, const struct key *key, bool is_id);
/* For SCAN: all the keys of one policy or, if that is NULL, of them all. */
void redis_key_put_pattern(struct buffer *out, const char *prefix, const char *account);
uint16_t redis_key_slot(struct text key);

/* A value is a buffer, and an empty one stands for no key. */
#define MAX_VALUE_BYTES (CODEC_MAX_BYTES + WRITER_BYTES)

enum value_kind {
    VALUE_ABSENT,
    VALUE_BUCKET,
    VALUE_FOREIGN,
};

/* `likely` is as for codec_decode. */
enum value_kind redis_value_read(const struct buffer *value, struct record *record,
                                 const struct limit *likely);
/* A NULL record is an absent one. The writer's name behind it keeps a daemon from taking another's
 * equal bucket for the one that it wrote itself. */
void redis_value_write(struct buffer *value, const struct record *record, uint32_t writer);

/* A mark behind a value asks the other daemons to leave it alone for a moment. */
void redis_mark_write(char mark[MARK_BYTES], int64_t pause_us);
/* The pause that the value's mark asks for, or 0. */
int64_t redis_value_pause_us(const struct buffer *value);
struct text redis_value_unmarked(const struct buffer *value);

static inline bool redis_value_equal(const struct buffer *a, const struct buffer *b)
{
    return text_equal(buffer_text(a), buffer_text(b));
}

static inline void redis_value_set(struct buffer *value, struct text text)
{
    buffer_clear(value);
    buffer_put_text(value, text);
}
