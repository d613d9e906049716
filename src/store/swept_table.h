/* A table within the memory bound, whose expired buckets are forgotten in the background. */
#pragma once

#include "core/ticker.h"
#include "store/store.h"

struct swept_table {
    struct table *table;
    const struct store_options *options;
    const _Atomic int64_t *offset_us;
    struct ticker *sweeper;
    size_t next_slice;
};

/* Borrows the options. Finish it even on failure. */
bool swept_table_init(struct swept_table *swept, const struct store_options *options);
/* `offset_us` is NULL, or leads from the daemon's clock to the one that the records go by. */
bool swept_table_start(struct swept_table *swept, const _Atomic int64_t *offset_us);
void swept_table_finish(struct swept_table *swept);
