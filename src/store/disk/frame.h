/* What the state file and the journal are made of: frames, each a checked run of entries, so that
 * damage costs only the frames that it touches. docs/state.md gives the format. */
#pragma once

#include "core/key.h"
#include "store/codec.h"

#define MAX_ENTRY_BYTES ((size_t)3 + MAX_POLICY_NAME_BYTES + MAX_KEY_USER_BYTES + CODEC_MAX_BYTES)
#define MAX_FRAME_CONTENT_BYTES ((size_t)256 << 10)
#define FRAME_OVERHEAD_BYTES 8 /* at the most */

/* The entry that is no record. */
struct note {
    int64_t now_us;
    int64_t wall_us;
    int64_t first_journal; /* of a state file: the first one that is to be read after it */
    int64_t is_last;       /* in a state file */
};

/* Each returns where it stopped. A record of NULL says that the key was erased. */
char *entry_write(char *to, const struct key *key, const struct record *record);
char *note_write(char *to, struct note note);
/* For that offset in its file. It starts with a zero until it is whole. */
char *frame_write(char *to, size_t offset, struct text content);

struct disk_entry {
    bool is_note;
    bool is_erased;
    struct note note;
    struct policy_name policy;
    struct text user;
    struct record record;
};

/* Moves `content` past it. `entry` is zeroed or the one before, which is likely much the same. */
bool entry_read(struct text *content, struct disk_entry *entry);
/* The first whole frame from `*offset` on: moves that to its start, and returns its end, or 0. */
size_t frame_find(struct text file, size_t *offset, struct text *content);
