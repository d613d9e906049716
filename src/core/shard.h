/* One shard of the table: an index and the entries behind it, in a single mapping. It has no lock.
 *
 * Entries are only appended or marked dead. One routine copies the live ones to a new mapping, and
 * so does all growing, compacting and giving back of memory. */
#pragma once

#include "core/rule.h"

struct rl_entry;

struct rl_shard {
    uint32_t *slots; /* the start of the mapping; NULL while the shard is empty */
    char *entries;
    uint32_t slot_count;
    uint32_t offset_mask; /* the bits of a slot that locate an entry; the rest are from its hash */
    uint32_t recent_terms;
    uint32_t slots_taken;
    uint32_t buckets;
    uint32_t terms;
    size_t used_bytes;
    size_t dead_bytes;
    size_t room_bytes;
    size_t max_bytes;
    struct rl_seed seed;
};

/* Returns true to have the bucket forgotten. The key has no hash. */
typedef bool rl_visitor(void *context, const struct rl_key *key, const struct rl_bucket *bucket);

void rl_shard_finish(struct rl_shard *shard);

/* Entries stay where they are until the next reserve or compact. */
struct rl_entry *rl_shard_find(const struct rl_shard *shard, const struct rl_key *key);
const struct rl_limit *rl_shard_limit(const struct rl_shard *shard, const struct rl_entry *entry);
void rl_shard_read(const struct rl_shard *shard, const struct rl_entry *entry,
                   struct rl_bucket *bucket);
void rl_shard_erase(struct rl_shard *shard, struct rl_entry *entry);

/* Whether writing this bucket over `entry`, which may be NULL, needs a reservation first. */
bool rl_shard_write_needs_room(const struct rl_shard *shard, const struct rl_entry *entry,
                               const struct rl_bucket *bucket);
/* The most that one write can need. */
size_t rl_shard_write_bytes(const struct rl_key *key);
bool rl_shard_reserve(struct rl_shard *shard, size_t writes, size_t bytes);
void rl_shard_write(struct rl_shard *shard, struct rl_entry *entry, const struct rl_key *key,
                    const struct rl_bucket *bucket);

/* The second reads what the first fetches, so leave other work between them. */
void rl_shard_prefetch_slot(const struct rl_shard *shard, uint64_t hash);
void rl_shard_prefetch_entry(const struct rl_shard *shard, uint64_t hash);

/* Returns how many buckets were forgotten. */
size_t rl_shard_visit(struct rl_shard *shard, rl_visitor *visitor, void *context);
void rl_shard_compact(struct rl_shard *shard);
size_t rl_shard_bytes(const struct rl_shard *shard);
size_t rl_shard_terms_bytes(const struct rl_shard *shard);
