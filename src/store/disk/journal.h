/* Every change to the table, in order, one frame for each transaction. Any thread may call.
 *
 * No writer waits for a file: a thread makes the next one ahead of time. If none is ready, or the
 * disk fails, the journal stops, and counts what it misses until a checkpoint starts it again. */
#pragma once

#include "base/clock.h"
#include "core/table.h"
#include "store/disk/frame.h"

struct journal;

struct journal_status {
    int64_t file;    /* the number of the one being written, or if it is stopped of the next */
    uint64_t bytes;  /* in all the files before that one */
    size_t length;   /* of that one */
    uint64_t misses; /* grows with each stop, and with each change while it is stopped */
    int cause;       /* 0 while it runs, or else an errno */
    bool can_start;
};

/* It is stopped, and has missed nothing. Borrows the directory's descriptor. */
struct journal *journal_create(int directory, int64_t first_number, const struct clock *clock);
/* Accepts NULL. */
void journal_destroy(struct journal *journal);

/* If it is stopped, goes on in a new file. */
struct journal_status journal_start(struct journal *journal);
void journal_stop(struct journal *journal, int cause);
struct journal_status journal_status(struct journal *journal);

/* Its context is the journal. */
table_observer journal_append;
void journal_note(struct journal *journal, struct note note);
/* Puts all that it has on disk, or stops it. */
void journal_sync(struct journal *journal);
