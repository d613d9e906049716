/* Keeps the state file up with a table, from a thread of its own. */
#pragma once

#include "store/store.h"

struct saver;

/* Loads the table from the options' state directory. */
struct saver *saver_create(struct table *table, const struct store_options *options,
                           struct error *error);
/* Saves a last time, and returns whether that worked. Accepts NULL. */
bool saver_destroy(struct saver *saver);

/* Wakes the job after a save that began after this call. All who wait share one. */
void saver_save_for(struct saver *saver, struct store_job *job);
void saver_report(const struct saver *saver, struct store_report *report);
