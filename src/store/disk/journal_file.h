/* One file of the journal. It is written through a shared mapping, which costs no system call, and
 * leaves each frame with the kernel at once, where it outlives the process. */
#pragma once

#include "base/text.h"

#include <stdatomic.h>
#include <stdint.h>

#define JOURNAL_MAGIC "ratelimitd journal\n"
#define JOURNAL_PREFIX "journal."
#define JOURNAL_FILE_BYTES ((size_t)32 << 20) /* sparse: it takes room only as it fills */

struct journal_file {
    struct journal_file *next;
    int64_t number;
    int descriptor;
    char *bytes;
    _Atomic size_t length;
    _Atomic size_t populated_length;
    size_t large_pages_end;
    size_t synced_length; /* 0 until its name is on disk too */
};

/* Each of these says with errno why it failed. */
struct journal_file *journal_file_create(int directory, int64_t number);
bool journal_file_sync(struct journal_file *file, int directory);

/* Accepts NULL. */
void journal_file_close(struct journal_file *file);
bool journal_file_has_room(const struct journal_file *file, struct text content);
/* Returns false if the disk has no page for it. */
bool journal_file_append(struct journal_file *file, struct text content);
/* Has the kernel make that many bytes ready after its end, so that no writer waits for them.
 * Large pages cost it far less, but each sync writes the whole of the last one again. */
void journal_file_populate(struct journal_file *file, size_t bytes, bool in_large_pages);
bool journal_file_is_removed(const struct journal_file *file);

struct journal_name {
    char text[32];
};

struct journal_name journal_name_of(int64_t number);
/* 0 for any other file. */
int64_t journal_number_of(const char *name);
