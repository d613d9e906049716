/* A whole table as the bytes of a state file. */
#pragma once

#include "core/table.h"
#include "store/disk/frame.h"

#define STATE_MAGIC "ratelimitd state\n"
#define STATE_VERSION 2
#define STATE_DIGEST_BYTES 32

/* Holds one shard's lock at a time, and none while writing. On failure errno says why. */
bool state_file_write(int descriptor, struct table *table, struct note note);

/* Whether it ends in the digest of all before it, as a file of every version does. */
bool state_file_is_whole(struct text file);
