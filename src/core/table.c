#include "core/table.h"

#include <assert.h>
#include <stdalign.h>
#include <stdlib.h>

#define USUAL_ENTRY_BYTES 40

/* Against the time that searching a record takes, these keep vain searches to a hundredth. */
#define PAUSE_US_PER_RECORD_SEARCHED 1
#define PAUSE_US_PER_RECORD_COPIED 4

struct locked_shard {
    alignas(CACHE_LINE) pthread_mutex_t mutex;
    struct shard shard; /* what a lookup needs of it lies on the mutex's cache line */
};

struct table {
    struct table_options options;
    table_observer *observer;
    void *observer_context;
    alignas(CACHE_LINE) struct shard_common common;
    _Atomic int64_t reclaim_at_us;
    _Atomic size_t next_to_reclaim;
    struct locked_shard shards[];
};

/* Where one of a transaction's records lies. */
struct place {
    struct table *table;
    struct locked_shard *home;
    const struct key *key;
    struct entry *entry;
    size_t index;               /* among the keys of the transaction */
    uint32_t rebuilds;          /* of its shard, when the entry was found */
    struct shared_limit *limit; /* held while a write is prepared */
    struct record record;
};

struct table *table_create(const struct table_options *options)
{
    size_t count = options->shard_count;
    assert(count >= 1 && count <= MAX_SHARDS);
    struct table *table =
        aligned_alloc(CACHE_LINE, sizeof(*table) + count * sizeof(*table->shards));
    if (!table)
        return NULL;
    *table = (struct table){
        .options = *options,
        .common = {options->seed, LEDGER_INIT(options->max_bytes),
                   PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP},
    };
    size_t likely = options->likely_records / count;
    for (size_t i = 0; i < count; i++) {
        table->shards[i] = (struct locked_shard){.mutex = PTHREAD_MUTEX_INITIALIZER,
                                                 .shard.common = &table->common};
        if (likely > 0)
            shard_reserve(&table->shards[i].shard, likely, likely * USUAL_ENTRY_BYTES);
    }
    return table;
}

void table_destroy(struct table *table)
{
    if (!table)
        return;
    for (size_t i = 0; i < table->options.shard_count; i++)
        shard_finish(&table->shards[i].shard);
    ledger_finish(&table->common.ledger);
    free(table);
}

void table_observe(struct table *table, table_observer *observer, void *context)
{
    table->observer = observer;
    table->observer_context = context;
}

static struct locked_shard *home_of(struct table *table, uint64_t hash)
{
    return &table->shards[((hash >> 48) * table->options.shard_count) >> 16];
}

static void lock(const struct table *table, struct locked_shard *home)
{
    if (!table->options.unlocked)
        pthread_mutex_lock(&home->mutex);
}

static void unlock(const struct table *table, struct locked_shard *home)
{
    if (!table->options.unlocked)
        pthread_mutex_unlock(&home->mutex);
}

/* Writing. */

/* A denial stands without its record. A limit on trial turns nobody away, even for want of room. */
static bool is_optional(const struct transaction *transaction, size_t key)
{
    return transaction->action == ACTION_CHECK &&
           (transaction->steps[key % transaction->count].shadow ||
            !transaction_allowed(transaction));
}

static bool overwrites(const struct place *place)
{
    return place->entry && shard_can_overwrite(place->entry, &place->record);
}

static void abandon_write(struct place *place)
{
    if (place->limit)
        ledger_release(&place->table->common.ledger, place->limit);
    place->limit = NULL;
}

/* Does all that can fail, so that the writes themselves cannot. */
static enum failure prepare_write(const struct transaction *transaction, struct place *places,
                                  size_t index)
{
    struct place *place = &places[index];
    place->limit = shard_hold_limit(&place->home->shard, place->key, place->record.limit);
    if (!place->limit)
        return FAILURE_NO_MEMORY;
    if (!place->record.is_known &&
        !ledger_has_room_for(&place->table->common.ledger, place->limit->account)) {
        abandon_write(place);
        return is_optional(transaction, place->index) ? FAILURE_NONE : FAILURE_TABLE_FULL;
    }

    size_t bytes = 0;
    for (const struct place *other = places; other <= place; other++) {
        if (other->home == place->home && other->limit)
            bytes += shard_write_bytes(other->key, &other->record);
    }
    return shard_reserve(&place->home->shard, index + 1, bytes) ? FAILURE_NONE : FAILURE_NO_MEMORY;
}

static void tell_observer(const struct place *places, size_t count)
{
    struct change changes[MAX_KEYS];
    size_t changed = 0;
    for (const struct place *place = places; place < places + count; place++) {
        if (place->record.fate == RECORD_ERASED)
            changes[changed++] = (struct change){place->key, NULL};
        else if (place->record.fate == RECORD_WRITTEN && (place->limit || place->entry))
            changes[changed++] = (struct change){place->key, &place->record};
    }
    if (changed > 0)
        places->table->observer(places->table->observer_context, changes, changed);
}

__attribute__((noinline, flatten)) static enum failure
write_all(const struct transaction *transaction, struct place *places, size_t count)
{
    enum failure failure = FAILURE_NONE;
    for (size_t i = 0; i < count; i++) {
        places[i].limit = NULL;
        if (!failure && places[i].record.fate == RECORD_WRITTEN && !overwrites(&places[i]))
            failure = prepare_write(transaction, places, i);
    }
    if (!failure && places->table->observer)
        tell_observer(places, count);

    for (struct place *place = places; place < places + count; place++) {
        if (failure) {
            abandon_write(place);
            continue;
        }
        /* Reserving may have moved it. */
        if (place->entry && place->rebuilds != place->home->shard.rebuilds)
            place->entry = shard_find(&place->home->shard, place->key);
        if (place->record.fate == RECORD_WRITTEN && !place->limit && place->entry)
            shard_overwrite(place->entry, &place->record);
        else if (place->limit)
            shard_write(&place->home->shard, place->entry, place->key, &place->record,
                        place->limit);
        else if (place->record.fate == RECORD_ERASED)
            shard_erase(&place->home->shard, place->entry);
    }
    return failure;
}

/* Transactions. */

static void locate(struct place *place, struct table *table, const struct key *key, size_t index)
{
    place->table = table;
    place->home = home_of(table, key->hash);
    place->key = key;
    place->index = index;
}

static void fetch(struct place *place)
{
    place->entry = shard_find(&place->home->shard, place->key);
    place->rebuilds = place->home->shard.rebuilds;
    if (place->entry)
        shard_read(place->entry, &place->record);
    else
        record_init_absent(&place->record);
}

/* Nearly every transaction has one step, and overwrites its record where it lies. */
__attribute__((flatten)) static enum failure apply_to_one(struct table *table,
                                                          struct transaction *transaction)
{
    struct place place;
    locate(&place, table, &transaction->steps->key, 0);

    lock(table, place.home);
    fetch(&place);
    enum failure failure = rule_apply(transaction, &(struct record *){&place.record}, 1);
    if (!failure && place.record.fate == RECORD_WRITTEN && overwrites(&place)) {
        shard_overwrite(place.entry, &place.record);
        if (table->observer)
            table->observer(table->observer_context, &(struct change){place.key, &place.record}, 1);
    } else if (!failure && place.record.fate != RECORD_KEPT_AS_IS) {
        failure = write_all(transaction, &place, 1);
    }
    unlock(table, place.home);
    return failure;
}

/* Locks each shard once, in order of address, so that two transactions never wait for each other.
 * Returns how many, with a place in each. */
static size_t lock_all(struct place *places, size_t count, struct place **locked)
{
    size_t held = 0;
    for (uintptr_t last = 0; held < count; last = (uintptr_t)locked[held++]->home) {
        struct place *next = NULL;
        for (struct place *place = places; place < places + count; place++) {
            uintptr_t address = (uintptr_t)place->home;
            if (address > last && (!next || address < (uintptr_t)next->home))
                next = place;
        }
        if (!next)
            break;
        lock(next->table, next->home);
        locked[held] = next;
    }
    return held;
}

static enum failure apply_to_keys(struct table *const *tables, struct transaction *transaction,
                                  size_t step_count, size_t key_count)
{
    assert(key_count > 0);
    struct place places[key_count]; /* 4 KB each */
    struct record *records[MAX_KEYS];
    size_t count = 0;
    for (size_t i = 0; i < key_count; i++) {
        const struct key *key = transaction_key(transaction, i);
        struct place *place = places;
        while (place < places + count && !(place->table == tables[i] && key_equal(place->key, key)))
            place++;
        if (place == places + count)
            locate(&places[count++], tables[i], key, i);
        records[i] = &place->record;
    }

    struct place *locked[MAX_KEYS];
    size_t held = lock_all(places, count, locked);
    for (size_t i = 0; i < count; i++)
        fetch(&places[i]);
    enum failure failure = rule_apply(transaction, records, step_count);
    if (!failure)
        failure = write_all(transaction, places, count);
    while (held-- > 0)
        unlock(locked[held]->table, locked[held]->home);
    return failure;
}

enum failure tables_apply(struct table *const *tables, struct transaction *transaction)
{
    return apply_to_keys(tables, transaction, transaction->count,
                         transaction_key_count(transaction));
}

/* Forgets the full buckets of one shard early, and returns whether that freed anything. Unless it
 * freed much it is not tried again for a while, or a flood would have every request walk a shard.
 */
__attribute__((noinline)) static bool reclaim(struct table *table, const struct moment *moment)
{
    int64_t now_us = moment->now_us;
    if (now_us == 0 || now_us < table->reclaim_at_us)
        return false;
    struct locked_shard *home =
        &table->shards[table->next_to_reclaim++ % table->options.shard_count];
    struct shard *shard = &home->shard;
    lock(table, home);
    shard_visit(shard, visit_to_sweep, &(struct sweep){now_us, NO_GRACE, moment->skew_us});
    size_t freed_bytes = shard->dead_bytes;
    if (freed_bytes <= shard->used_bytes / 8)
        table->reclaim_at_us =
            now_us + 1 +
            (int64_t)shard->records *
                (freed_bytes ? PAUSE_US_PER_RECORD_COPIED : PAUSE_US_PER_RECORD_SEARCHED);
    if (freed_bytes > 0)
        shard_compact(shard);
    bool has_freed = shard->dead_bytes < freed_bytes;
    unlock(table, home);
    return has_freed;
}

__attribute__((noinline, flatten)) static enum failure
apply_to_many(struct table *table, struct transaction *transaction)
{
    if (transaction->count == 1)
        return apply_to_keys((struct table *[]){table, table}, transaction, 1, 2);
    struct table *tables[MAX_KEYS];
    for (size_t i = 0; i < transaction_key_count(transaction); i++)
        tables[i] = table;
    return tables_apply(tables, transaction);
}

enum failure table_apply(struct table *table, struct transaction *transaction)
{
    enum failure failure;
    do {
        failure = transaction_key_count(transaction) == 1 ? apply_to_one(table, transaction)
                                                          : apply_to_many(table, transaction);
    } while (failure == FAILURE_TABLE_FULL && reclaim(table, &transaction->moment));
    return failure;
}

void table_prefetch(struct table *table, const uint64_t *hashes, size_t count, uint64_t long_ones)
{
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(home_of(table, hashes[i]), 1);
    if (pthread_rwlock_tryrdlock(&table->common.mappings) != 0)
        return;
    for (size_t i = 0; i < count; i++)
        shard_prefetch_slot(&home_of(table, hashes[i])->shard, hashes[i]);
    for (size_t i = 0; i < count; i++)
        shard_prefetch_entry(&home_of(table, hashes[i])->shard, hashes[i]);
    pthread_rwlock_unlock(&table->common.mappings);

    for (; long_ones; long_ones &= long_ones - 1) {
        uint64_t hash = hashes[__builtin_ctzll(long_ones)];
        struct locked_shard *home = home_of(table, hash);
        lock(table, home);
        shard_prefetch_record(&home->shard, hash);
        unlock(table, home);
    }
}

/* Single records. */

bool table_get(struct table *table, const struct key *key, struct record *record)
{
    struct locked_shard *home = home_of(table, key->hash);
    lock(table, home);
    const struct entry *entry = shard_find(&home->shard, key);
    if (entry) {
        shard_read(entry, record);
        record->own_limit = *record->limit;
        record->limit = &record->own_limit;
    }
    unlock(table, home);
    return entry != NULL;
}

bool table_put(struct table *table, const struct key *key, const struct record *record)
{
    struct locked_shard *home = home_of(table, key->hash);
    struct shard *shard = &home->shard;
    struct shared_limit *limit = NULL;
    lock(table, home);
    bool has_room = shard_reserve(shard, 1, shard_write_bytes(key, record)) &&
                    (limit = shard_hold_limit(shard, key, record->limit));
    if (has_room)
        shard_write(shard, shard_find(shard, key), key, record, limit);
    unlock(table, home);
    return has_room;
}

void table_erase(struct table *table, const struct key *key)
{
    struct locked_shard *home = home_of(table, key->hash);
    lock(table, home);
    struct entry *entry = shard_find(&home->shard, key);
    if (entry)
        shard_erase(&home->shard, entry);
    unlock(table, home);
}

void table_put_evicting(struct table *table, const struct key *key, const struct record *record)
{
    if (table_bytes(table) >= table->options.max_bytes)
        table_visit_shard(table, (size_t)(home_of(table, key->hash) - table->shards),
                          visit_to_forget, NULL);
    table_put(table, key, record);
}

/* All of them. */

bool visit_to_sweep(void *context, const struct key *key, const struct record *record)
{
    (void)key;
    const struct sweep *sweep = context;
    return record_expiry_us(record, sweep->grace, sweep->skew_us) <= sweep->now_us;
}

bool visit_to_forget(void *context, const struct key *key, const struct record *record)
{
    (void)context, (void)key, (void)record;
    return true;
}

size_t table_visit_shard(struct table *table, size_t shard, record_visitor *visitor, void *context)
{
    struct locked_shard *home = &table->shards[shard];
    lock(table, home);
    size_t forgotten = shard_visit(&home->shard, visitor, context);
    if (forgotten > 0)
        table->reclaim_at_us = 0;
    /* Waiting for a third to be dead keeps the copying in proportion to what it frees. */
    if (home->shard.dead_bytes * 3 > home->shard.used_bytes)
        shard_compact(&home->shard);
    unlock(table, home);
    return forgotten;
}

size_t table_visit(struct table *table, record_visitor *visitor, void *context)
{
    size_t forgotten = 0;
    for (size_t i = 0; i < table->options.shard_count; i++)
        forgotten += table_visit_shard(table, i, visitor, context);
    return forgotten;
}

size_t table_shard_count(const struct table *table)
{
    return table->options.shard_count;
}

size_t table_bytes(const struct table *table)
{
    return table->common.ledger.bytes;
}

struct table_usage table_usage(struct table *table)
{
    struct table_usage usage = {.ids = ledger_ids(&table->common.ledger),
                                .bytes = table_bytes(table)};
    for (struct locked_shard *home = table->shards;
         home < table->shards + table->options.shard_count; home++) {
        lock(table, home);
        usage.records += home->shard.records;
        unlock(table, home);
    }
    return usage;
}

size_t table_buckets_of(struct table *table, const char *account)
{
    return ledger_buckets_of(&table->common.ledger, account);
}
