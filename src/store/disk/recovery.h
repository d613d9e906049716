/* Fills a table from the bytes of a state file, and then from those of each journal after it. */
#pragma once

#include "core/table.h"
#include "store/disk/frame.h"

struct recovery {
    struct table *table;
    struct seed seed;

    struct note latest; /* by the daemon's clock; zeros if there was none */
    int64_t first_journal;
    bool is_version_1; /* which has no journals */
    bool is_newer;
    bool lacks_memory;

    /* Of the file that was read last. */
    bool is_damaged;
    size_t skipped_bytes;
    bool has_ended;
};

void recover_state_file(struct recovery *recovery, struct text file);
void recover_journal(struct recovery *recovery, struct text file);

/* What the clock of the daemon that wrote them would show now, had it run on. Only the wall clock
 * can tell the time spent down, and one that has gone back tells none. */
int64_t recovery_now_us(const struct recovery *recovery, int64_t wall_us);
