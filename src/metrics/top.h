/* The most denied users of the last five minutes, approximately, in fixed memory.
 *
 * A user hashes to a small set of rows. A stranger's denial wears down the set's weakest
 * row, and takes it once that is worn out, so users who are denied often keep theirs. A count
 * starts when its row is taken: it can be too low, and never too high. */
#pragma once

#include "base/buffer.h"
#include "core/key.h"

#define TOP_MINUTES 5

struct top;

struct top *top_create(void);
void top_destroy(struct top *top);

/* Any thread may call these. */
void top_record(struct top *top, const struct key *key, int64_t now_us);
/* Writes the JSON array of the leaders. Accepts a NULL top. */
void top_put_leaders(struct top *top, int64_t now_us, struct buffer *out);
