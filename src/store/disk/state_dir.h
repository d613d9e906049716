/* The directory with the state file and the journals, which one daemon owns. */
#pragma once

#include "base/counters.h"
#include "store/disk/recovery.h"

struct state_dir {
    const char *path;
    int descriptor; /* holds the lock; its number never changes */

    int64_t first_journal; /* that the state file needs */
    int64_t next_journal;  /* after those that loading found */
    size_t state_bytes;
    bool is_untidy; /* it has damage, another daemon's journals or a file missing */
};

/* Creates it if need be. Close it even on failure. */
bool state_dir_open(struct state_dir *directory, const char *path, struct error *error);
void state_dir_close(struct state_dir *directory);
bool state_dir_is_at_its_path(const struct state_dir *directory);
/* Follows the path, if the directory has been removed or replaced. */
bool state_dir_reopen(struct state_dir *directory, struct error *error);
/* The state file, and each journal that is to be read after it and before that one. */
bool state_dir_has_all_files(const struct state_dir *directory, int64_t current_journal);

/* Takes all that can be read, and keeps a copy of each damaged file. */
bool state_dir_load(struct state_dir *directory, struct recovery *recovery,
                    struct counters *counters, struct error *error);

/* A checkpoint is these two. The second removes the journals that the new file has no need of. */
bool state_dir_write(struct state_dir *directory, struct table *table, struct note note,
                     struct error *error);
bool state_dir_commit(struct state_dir *directory, int64_t first_journal, struct error *error);
void state_dir_remove_journals(const struct state_dir *directory, int64_t before);
