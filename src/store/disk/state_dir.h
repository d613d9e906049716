/* The directory with the state file: owned by one daemon, and never left half written. */
#pragma once

#include "base/counters.h"
#include "store/disk/snapshot.h"

struct state_dir {
    const char *path;
    int descriptor; /* holds the lock */
};

/* Creates it if need be. Close it even on failure. */
bool state_dir_open(struct state_dir *directory, const char *path, struct error *error);
void state_dir_close(struct state_dir *directory);

/* No file is an empty table, and so is a damaged one, once it is set aside. */
bool state_dir_load(struct state_dir *directory, struct table *table, const struct seed *seed,
                    struct snapshot_time time, struct counters *counters, struct error *error);
bool state_dir_has_file(const struct state_dir *directory);
/* Follows the path, if the directory has been removed or replaced. */
bool state_dir_save(struct state_dir *directory, struct table *table, struct snapshot_time time,
                    struct error *error);
