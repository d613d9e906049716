/* A whole table as the bytes of a state file. docs/state.md gives the format. */
#pragma once

#include "base/text.h"
#include "core/table.h"

struct snapshot_time {
    int64_t now_us;
    int64_t skew_us;
};

enum snapshot_outcome {
    SNAPSHOT_READ,
    SNAPSHOT_DAMAGED,
    SNAPSHOT_NEWER,
    SNAPSHOT_NO_MEMORY,
};

/* What is done under a shard's lock. Its context is a buffer. */
record_visitor snapshot_put_record;

/* Holds one shard's lock at a time, and none while writing. On failure errno says why. */
bool snapshot_write(int descriptor, struct table *table, struct snapshot_time time);

/* Unless it is read, the table may hold part of it. */
enum snapshot_outcome snapshot_read(struct text file, struct table *table, const struct seed *seed,
                                    struct snapshot_time time);
