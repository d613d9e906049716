/* A table within the memory bound, whose expired buckets are forgotten in the background. */
#pragma once

#include "core/ticker.h"
#include "store/store.h"

struct swept_table {
    struct table *table;
    const struct store_options *options;
    struct ticker *sweeper;
    size_t next_slice;
};

/* Borrows the options. Finish it even on failure. It is the other two, one after the other. */
bool swept_table_init(struct swept_table *swept, const struct store_options *options);
bool swept_table_create(struct swept_table *swept, const struct store_options *options);
bool swept_table_start_sweeping(struct swept_table *swept);
void swept_table_finish(struct swept_table *swept);
