#include "core/table.h"

#include <pthread.h>
#include <stdalign.h>
#include <stdlib.h>

#define CACHE_LINE 64

struct cell {
    alignas(CACHE_LINE) pthread_mutex_t mutex;
    uint64_t changes;
    bool unlocked;
    int64_t reclaim_at_us;
    struct rl_shard shard;
};

struct rl_table {
    size_t cell_count;
    struct cell cells[];
};

/* Where one step's bucket lies. */
struct place {
    struct cell *cell;
    struct rl_entry *entry;
};

struct rl_table *rl_table_create(const struct rl_table_options *options)
{
    size_t count = options->shard_count;
    struct rl_table *table =
        aligned_alloc(CACHE_LINE, sizeof(*table) + count * sizeof(*table->cells));
    if (!table)
        return NULL;
    table->cell_count = count;
    for (size_t i = 0; i < count; i++) {
        table->cells[i] = (struct cell){
            .mutex = PTHREAD_MUTEX_INITIALIZER,
            .unlocked = options->unlocked,
            .shard.seed = options->seed,
            .shard.max_bytes = options->max_bytes ? options->max_bytes / count : SIZE_MAX,
        };
    }
    return table;
}

void rl_table_destroy(struct rl_table *table)
{
    for (size_t i = 0; table && i < table->cell_count; i++)
        rl_shard_finish(&table->cells[i].shard);
    free(table);
}

static struct cell *cell_of(struct rl_table *table, uint64_t hash)
{
    return &table->cells[((hash >> 48) * table->cell_count) >> 16];
}

static void prefetch_cell(const struct cell *cell)
{
    __builtin_prefetch(cell, 1);
    __builtin_prefetch(&cell->shard);
}

static void lock(struct cell *cell)
{
    if (!cell->unlocked)
        pthread_mutex_lock(&cell->mutex);
}

static void unlock(struct cell *cell)
{
    if (!cell->unlocked)
        pthread_mutex_unlock(&cell->mutex);
}

/* Locks each cell once, in order of address, so that two takes never wait for each other. */
static size_t lock_all(const struct place *places, size_t count, struct cell **locked)
{
    size_t held = 0;
    for (uintptr_t last = 0; held < count; last = (uintptr_t)locked[held++]) {
        struct cell *next = NULL;
        for (size_t i = 0; i < count; i++) {
            uintptr_t address = (uintptr_t)places[i].cell;
            if (address > last && (!next || address < (uintptr_t)next))
                next = places[i].cell;
        }
        if (!next)
            break;
        lock(next);
        locked[held] = next;
    }
    return held;
}

bool rl_sweep_visitor(void *sweep, const struct rl_key *key, const struct rl_bucket *bucket)
{
    (void)key;
    const struct rl_sweep *when = sweep;
    return rl_bucket_expiry_us(bucket, when->grace) <= when->now_us;
}

bool rl_forget_visitor(void *unused, const struct rl_key *key, const struct rl_bucket *bucket)
{
    (void)unused, (void)key, (void)bucket;
    return true;
}

/* Forgets the full buckets early. Where that frees little it is not tried again for a second, or
 * a flood of new users would have every request walk a shard. */
static void reclaim(struct cell *cell, int64_t now_us)
{
    struct rl_shard *shard = &cell->shard;
    if (now_us < cell->reclaim_at_us)
        return;
    size_t before = rl_shard_bytes(shard);
    rl_shard_visit(shard, rl_sweep_visitor, &(struct rl_sweep){now_us, RL_NO_GRACE});
    if (shard->dead_bytes > 0 || shard->terms > 1)
        rl_shard_compact(shard);
    if (rl_shard_bytes(shard) > before - before / 8)
        cell->reclaim_at_us = now_us + RL_SECOND;
}

static bool within_bound(const struct rl_shard *shard, size_t bytes, bool known)
{
    /* A full table still lets the buckets it has move to a few new limits. */
    return rl_shard_bytes(shard) + bytes <= shard->max_bytes ||
           (known && rl_shard_terms_bytes(shard) < shard->max_bytes / 32);
}

/* Making room may drop what another step found, so it is made for all steps on the cell. */
static enum rl_status make_room(struct cell *cell, bool known, const struct place *places,
                                const struct rl_step *steps, size_t count, int64_t now_us)
{
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += places[i].cell == cell ? rl_shard_write_bytes(&steps[i].key) : 0;

    if (!within_bound(&cell->shard, bytes, known)) {
        reclaim(cell, now_us);
        if (!within_bound(&cell->shard, bytes, known))
            return RL_TABLE_FULL;
    }
    return rl_shard_reserve(&cell->shard, count, bytes) ? RL_OK : RL_NO_MEMORY;
}

static enum rl_status write_all(struct place *places, struct rl_step *steps, size_t count,
                                int64_t now_us)
{
    unsigned growing = 0;
    for (size_t i = 0; i < count; i++) {
        if (steps[i].write == RL_WRITE_BUCKET &&
            rl_shard_write_needs_room(&places[i].cell->shard, places[i].entry, &steps[i].bucket))
            growing |= 1U << i;
    }
    for (size_t i = 0; growing >> i; i++) {
        enum rl_status status = RL_OK;
        if (growing >> i & 1)
            status = make_room(places[i].cell, steps[i].known, places, steps, count, now_us);
        /* A limit on trial turns nobody away, not even for want of room. */
        if (status == RL_TABLE_FULL && steps[i].shadow && steps[i].action == RL_CHECK)
            steps[i].write = RL_WRITE_NOTHING;
        else if (status != RL_OK)
            return status;
    }

    for (size_t i = 0; i < count; i++) {
        struct rl_shard *shard = &places[i].cell->shard;
        struct rl_entry *entry = growing ? rl_shard_find(shard, &steps[i].key) : places[i].entry;
        if (steps[i].write == RL_WRITE_BUCKET)
            rl_shard_write(shard, entry, &steps[i].key, &steps[i].bucket);
        else if (steps[i].write == RL_WRITE_ERASE)
            rl_shard_erase(shard, entry);
        places[i].cell->changes += steps[i].write != RL_WRITE_NOTHING;
    }
    return RL_OK;
}

static enum rl_status apply(struct place *places, struct rl_step *steps, size_t count,
                            const struct rl_time *time)
{
    struct cell *locked[RL_MAX_TAKES];
    size_t held = lock_all(places, count, locked);

    for (size_t i = 0; i < count; i++) {
        const struct rl_shard *shard = &places[i].cell->shard;
        places[i].entry = rl_shard_find(shard, &steps[i].key);
        steps[i].known = places[i].entry != NULL;
        if (steps[i].known)
            rl_shard_read(shard, places[i].entry, &steps[i].bucket);
    }
    enum rl_status status = rl_apply(steps, count, time);
    if (status == RL_OK)
        status = write_all(places, steps, count, time->now_us);

    while (held > 0)
        unlock(locked[--held]);
    return status;
}

/* Nearly every request has one step, and with the count known all the loops fall away. */
__attribute__((flatten)) static enum rl_status
apply_one(struct rl_table *table, struct rl_step *step, const struct rl_time *time)
{
    struct place place = {.cell = cell_of(table, step->key.hash)};
    prefetch_cell(place.cell);
    return apply(&place, step, 1, time);
}

enum rl_status rl_table_apply(struct rl_table *table, struct rl_step *steps, size_t count,
                              const struct rl_time *time)
{
    if (count == 1)
        return apply_one(table, steps, time);
    struct place places[RL_MAX_TAKES];
    for (size_t i = 0; i < count; i++)
        places[i].cell = cell_of(table, steps[i].key.hash);
    return apply(places, steps, count, time);
}

enum rl_status rl_tables_apply(struct rl_table *const *tables, struct rl_step *steps, size_t count,
                               const struct rl_time *time)
{
    struct place places[RL_MAX_TAKES];
    for (size_t i = 0; i < count; i++)
        places[i].cell = cell_of(tables[i], steps[i].key.hash);
    return apply(places, steps, count, time);
}

static void prefetch_each(struct rl_table *table, const uint64_t *hashes, size_t count,
                          void (*prefetch)(const struct rl_shard *, uint64_t))
{
    for (size_t i = 0; i < count; i++) {
        struct cell *cell = cell_of(table, hashes[i]);
        lock(cell);
        prefetch(&cell->shard, hashes[i]);
        unlock(cell);
    }
}

void rl_table_prefetch(struct rl_table *table, const uint64_t *hashes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        prefetch_cell(cell_of(table, hashes[i]));
    prefetch_each(table, hashes, count, rl_shard_prefetch_slot);
    prefetch_each(table, hashes, count, rl_shard_prefetch_entry);
}

bool rl_table_get(struct rl_table *table, const struct rl_key *key, struct rl_bucket *bucket)
{
    struct cell *cell = cell_of(table, key->hash);
    lock(cell);
    const struct rl_entry *entry = rl_shard_find(&cell->shard, key);
    if (entry)
        rl_shard_read(&cell->shard, entry, bucket);
    unlock(cell);
    return entry != NULL;
}

const struct rl_limit *rl_table_limit(struct rl_table *table, const struct rl_key *key)
{
    const struct rl_shard *shard = &cell_of(table, key->hash)->shard;
    const struct rl_entry *entry = rl_shard_find(shard, key);
    return entry ? rl_shard_limit(shard, entry) : NULL;
}

static bool put(struct rl_shard *shard, const struct rl_key *key, const struct rl_bucket *bucket)
{
    bool has_room = rl_shard_reserve(shard, 1, rl_shard_write_bytes(key));
    if (has_room)
        rl_shard_write(shard, rl_shard_find(shard, key), key, bucket);
    return has_room;
}

bool rl_table_put(struct rl_table *table, const struct rl_key *key, const struct rl_bucket *bucket)
{
    struct cell *cell = cell_of(table, key->hash);
    lock(cell);
    bool has_room = put(&cell->shard, key, bucket);
    cell->changes += has_room;
    unlock(cell);
    return has_room;
}

void rl_table_cache(struct rl_table *table, const struct rl_key *key,
                    const struct rl_bucket *bucket)
{
    struct cell *cell = cell_of(table, key->hash);
    lock(cell);
    if (bucket && !within_bound(&cell->shard, rl_shard_write_bytes(key), false))
        rl_shard_finish(&cell->shard);
    struct rl_entry *entry = bucket ? NULL : rl_shard_find(&cell->shard, key);
    if (entry)
        rl_shard_erase(&cell->shard, entry);
    if (bucket)
        put(&cell->shard, key, bucket);
    unlock(cell);
}

size_t rl_table_visit_shard(struct rl_table *table, size_t shard, rl_visitor *visitor,
                            void *context)
{
    struct cell *cell = &table->cells[shard];
    lock(cell);
    size_t forgotten = rl_shard_visit(&cell->shard, visitor, context);
    if (forgotten > 0)
        cell->reclaim_at_us = 0;
    /* Waiting for half to be dead keeps the copying in proportion to what it frees. */
    if (cell->shard.dead_bytes * 2 > cell->shard.used_bytes ||
        (cell->shard.slots && cell->shard.buckets == 0))
        rl_shard_compact(&cell->shard);
    unlock(cell);
    return forgotten;
}

size_t rl_table_visit(struct rl_table *table, rl_visitor *visitor, void *context)
{
    size_t forgotten = 0;
    for (size_t i = 0; i < table->cell_count; i++)
        forgotten += rl_table_visit_shard(table, i, visitor, context);
    return forgotten;
}

size_t rl_table_shard_count(const struct rl_table *table)
{
    return table->cell_count;
}

struct rl_table_usage rl_table_usage(struct rl_table *table)
{
    struct rl_table_usage usage = {0};
    for (size_t i = 0; i < table->cell_count; i++) {
        struct cell *cell = &table->cells[i];
        lock(cell);
        usage.buckets += cell->shard.buckets;
        usage.bytes += rl_shard_bytes(&cell->shard);
        usage.changes += cell->changes;
        unlock(cell);
    }
    return usage;
}
