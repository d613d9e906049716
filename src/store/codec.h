/* A record as bytes, in the state file and in Redis. docs/state.md gives the format. */
#pragma once

#include "base/text.h"
#include "core/record.h"

#define VARINT_MAX_BYTES 10
#define CODEC_MAX_BYTES ((size_t)VARINT_MAX_BYTES * (3 + LIMIT_VALUES + MAX_RECORD_WORDS))

/* Equal records give equal bytes. Returns how many. */
size_t codec_encode(const struct record *record, char *bytes);

/* Moves `text` past the record, whose limit is then its own copy. `likely` may be NULL, or a limit
 * that the record is likely to have, which saves deriving it. */
bool codec_decode(struct text *text, struct record *record, const struct limit *likely);

/* It may write over all of VARINT_MAX_BYTES. */
size_t varint_encode(uint64_t value, char *bytes);
bool varint_decode(struct text *text, uint64_t *value);
