/* One shard of the table: its entries and an index behind them, in a single mapping. Its caller
 * holds its lock, except to prefetch.
 *
 * Entries are only appended, overwritten or marked dead. One routine closes the gaps, resizes the
 * mapping and builds the index anew, and so does all growing and giving back of memory. */
#pragma once

#include "core/ledger.h"
#include "core/record.h"

#define CACHE_LINE ((size_t)64)

/* What the shards of one table share. */
struct shard_common {
    struct seed seed;
    struct ledger ledger;
    pthread_rwlock_t mappings; /* while it is read-locked, no shard's mapping is replaced */
};

struct shard {
    _Atomic uint32_t *slots; /* NULL while the shard is empty */
    uint32_t slot_count;
    uint32_t offset_mask; /* the bits of a slot that locate an entry; the rest are from its hash */
    uint32_t rebuilds;
    _Atomic uint32_t likely_end; /* of the entries, for prefetching where a new one would go */
    uint32_t slots_taken;
    uint32_t records;
    size_t used_bytes;
    size_t dead_bytes;
    size_t outgrown_bytes; /* those of them that records left behind when they had no room */
    struct shared_limit *recent_limit; /* held, since the next new record is likely to want it */
    struct shard_common *common;
};

/* A packed record and its key. It stays where it is until the next reserve or compact. */
struct entry;

/* Returns true to have the record forgotten. The key has no hash. */
typedef bool record_visitor(void *context, const struct key *key, const struct record *record);

/* Gives back the mapping. Its limits go with the ledger. */
void shard_finish(struct shard *shard);

struct entry *shard_find(const struct shard *shard, const struct key *key);
void shard_read(const struct entry *entry, struct record *record);
void shard_erase(struct shard *shard, struct entry *entry);

/* The usual write, unless the record has a new limit or has grown. */
bool shard_can_overwrite(const struct entry *entry, const struct record *record);
void shard_overwrite(struct entry *entry, const struct record *record);

/* Any other write takes these three, of which only the first two can fail. The limit is held until
 * it is written. `entry` is NULL for a new record. */
struct shared_limit *shard_hold_limit(struct shard *shard, const struct key *key,
                                      const struct limit *limit);
bool shard_reserve(struct shard *shard, size_t writes, size_t bytes);
void shard_write(struct shard *shard, struct entry *entry, const struct key *key,
                 const struct record *record, struct shared_limit *limit);
/* The most that it can append. */
size_t shard_write_bytes(const struct key *key, const struct record *record);

/* Under `mappings` alone. The second reads what the first fetches, so leave time between them. */
void shard_prefetch_slot(const struct shard *shard, uint64_t hash);
void shard_prefetch_entry(const struct shard *shard, uint64_t hash);
/* Under its lock, and some time after the entry: all the words of a long one. */
void shard_prefetch_record(const struct shard *shard, uint64_t hash);

/* Returns how many buckets were forgotten. */
size_t shard_visit(struct shard *shard, record_visitor *visitor, void *context);
void shard_compact(struct shard *shard);
