#include "store/swept_table.h"

#include <sys/param.h>

#define MIN_SHARDS 16
#define SWEEP_SLICES 20 /* one a second */

static void sweep_a_slice(void *context)
{
    struct swept_table *swept = context;
    int64_t now_us = clock_now_us(swept->options->clock);
    struct sweep sweep = {now_us, FULL_GRACE, clock_skew_us(swept->options->clock, now_us)};
    if (swept->offset_us)
        sweep = (struct sweep){now_us + *swept->offset_us, FULL_GRACE};
    size_t slice = swept->next_slice++ % SWEEP_SLICES;
    for (size_t i = slice; i < table_shard_count(swept->table); i += SWEEP_SLICES)
        count_many(swept->options->counters, COUNT_SWEPT_BUCKETS,
                   table_visit_shard(swept->table, i, visit_to_sweep, &sweep));
}

bool swept_table_init(struct swept_table *swept, const struct store_options *options)
{
    *swept = (struct swept_table){.options = options};
    /* A shard of up to a megabyte is copied, swept or saved within a millisecond. */
    swept->table = table_create(&(struct table_options){
        .seed = options->seed,
        .shard_count = MIN(MAX(options->max_megabytes, MIN_SHARDS), MAX_SHARDS),
        .max_bytes = options->max_megabytes << 20,
    });
    return swept->table != NULL;
}

bool swept_table_start(struct swept_table *swept, const _Atomic int64_t *offset_us)
{
    swept->offset_us = offset_us;
    swept->sweeper = ticker_create(RL_SECOND, sweep_a_slice, swept);
    return swept->sweeper != NULL;
}

void swept_table_finish(struct swept_table *swept)
{
    ticker_destroy(swept->sweeper);
    table_destroy(swept->table);
}
