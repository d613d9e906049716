/* A bucket as bytes, in the state file and in Redis. docs/state.md gives the format. */
#pragma once

#include "base/text.h"
#include "core/rule.h"

#define CODEC_MAX_BYTES 80
#define VARINT_MAX_BYTES 10

/* Equal buckets give equal bytes. Returns how many. */
size_t codec_encode(const struct rl_bucket *bucket, char *bytes);

/* Moves `text` past the bucket. Whatever `bucket` held must be zero or an earlier bucket, whose
 * limit is reused if it is the same. */
bool codec_decode(struct text *text, struct rl_bucket *bucket);

size_t varint_encode(uint64_t value, char *bytes);
bool varint_decode(struct text *text, uint64_t *value);
