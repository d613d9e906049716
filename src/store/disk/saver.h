/* Keeps a state directory up with a table: one thread syncs the journal, and another replaces it
 * with a checkpoint when it has grown long or has missed something. */
#pragma once

#include "store/store.h"

struct saver;

/* Loads the table from the options' state directory, sets their clock to go on from the one that
 * the records were written by, and observes the table from then on. */
struct saver *saver_create(struct table *table, const struct store_options *options,
                           struct error *error);
/* Leaves everything in the state file, and returns whether nothing was lost. Accepts NULL. */
bool saver_destroy(struct saver *saver);

/* Wakes the job once all changes before this call are on disk. All who wait share one sync. */
void saver_save_for(struct saver *saver, struct store_job *job);
/* For a record that a pass over the table is forgetting, under its lock. */
void saver_forget(struct saver *saver, const struct key *key);
void saver_report(struct saver *saver, struct store_report *report);
