#include "core/shard.h"

#include <sys/mman.h>
#include <sys/param.h>

#define UNIT ((size_t)8) /* entries are aligned to this, and located in multiples of it, from 1 */
#define MIN_RECORDS 96
#define PAGE_BYTES 4096

enum entry_flag {
    ENTRY_DEAD = 0x40,
    ENTRY_TERMS = 0x80,
};

/* 35 bytes and the user's name. */
struct rl_entry {
    int64_t tokens;
    int64_t parts;
    int64_t updated_us;
    uint32_t arrived_s;
    uint32_t terms; /* where its terms lie; in terms that were copied, where the copy lies */
    uint16_t user_length;
    uint8_t flags;
    char user[];
};

/* What many buckets have in common is stored once, behind an entry of its own. */
struct terms {
    struct rl_limit limit;
    struct rl_space space;
};

#define TERMS_BYTES (sizeof(struct rl_entry) + sizeof(struct terms))

static size_t bucket_bytes(size_t user_length)
{
    return roundup(offsetof(struct rl_entry, user) + user_length, UNIT);
}

static size_t entry_bytes(const struct rl_entry *entry)
{
    return entry->flags & ENTRY_TERMS ? TERMS_BYTES : bucket_bytes(entry->user_length);
}

static struct rl_entry *entry_at(const struct rl_shard *shard, uint32_t offset)
{
    return (struct rl_entry *)(shard->entries + ((size_t)offset - 1) * UNIT);
}

static struct terms *terms_at(const struct rl_shard *shard, uint32_t offset)
{
    return (struct terms *)(entry_at(shard, offset) + 1);
}

static size_t index_bytes(const struct rl_shard *shard)
{
    return shard->slot_count * sizeof(*shard->slots);
}

/* The index: linear probing, at most four fifths full. */

struct probe {
    uint32_t position;
    uint32_t tag;
};

static struct probe probe_start(const struct rl_shard *shard, uint64_t hash)
{
    return (struct probe){
        .position = (uint32_t)(((hash & UINT32_MAX) * shard->slot_count) >> 32),
        /* The top of the hash chose the shard, so the tag comes from just under it. */
        .tag = (uint32_t)(hash >> 16) & ~shard->offset_mask,
    };
}

static void probe_advance(const struct rl_shard *shard, struct probe *probe)
{
    if (++probe->position == shard->slot_count)
        probe->position = 0;
}

/* Stops on the next slot with the probe's tag and returns its offset, or on a free slot: 0. */
static uint32_t probe_seek(const struct rl_shard *shard, struct probe *probe)
{
    for (;; probe_advance(shard, probe)) {
        uint32_t slot = shard->slots[probe->position];
        if (slot == 0 || (slot & ~shard->offset_mask) == probe->tag)
            return slot & shard->offset_mask;
    }
}

static uint32_t append(struct rl_shard *shard, uint64_t hash, size_t bytes)
{
    /* Taking over a dead entry's slot keeps a key that comes and goes from building a chain. */
    struct probe probe = probe_start(shard, hash);
    uint32_t taken;
    while ((taken = probe_seek(shard, &probe)) && !(entry_at(shard, taken)->flags & ENTRY_DEAD))
        probe_advance(shard, &probe);

    uint32_t offset = (uint32_t)(shard->used_bytes / UNIT + 1);
    shard->slots[probe.position] = probe.tag | offset;
    shard->slots_taken += !taken;
    shard->used_bytes += bytes;
    return offset;
}

struct rl_entry *rl_shard_find(const struct rl_shard *shard, const struct rl_key *key)
{
    if (!shard->slots)
        return NULL;
    rl_shard_prefetch_slot(shard, key->hash);
    struct probe probe = probe_start(shard, key->hash);
    for (uint32_t offset; (offset = probe_seek(shard, &probe)); probe_advance(shard, &probe)) {
        struct rl_entry *entry = entry_at(shard, offset);
        __builtin_prefetch(entry, 1); /* it may begin on the cache line before its name */
        if (entry->user_length == key->user_length &&
            !(entry->flags & (ENTRY_DEAD | ENTRY_TERMS)) &&
            memcmp(entry->user, key->user, key->user_length) == 0 &&
            rl_space_equal(&terms_at(shard, entry->terms)->space, key->space))
            return entry;
    }
    return NULL;
}

void rl_shard_prefetch_slot(const struct rl_shard *shard, uint64_t hash)
{
    if (!shard->recent_terms)
        return;
    __builtin_prefetch(&shard->slots[probe_start(shard, hash).position]);
    __builtin_prefetch(terms_at(shard, shard->recent_terms));
    __builtin_prefetch(terms_at(shard, shard->recent_terms)->space.name);
}

void rl_shard_prefetch_entry(const struct rl_shard *shard, uint64_t hash)
{
    struct probe probe = probe_start(shard, hash);
    uint32_t offset = shard->slots ? probe_seek(shard, &probe) : 0;
    if (offset) {
        __builtin_prefetch(entry_at(shard, offset));
        __builtin_prefetch(entry_at(shard, offset)->user + 31); /* as far as memcmp reads */
    }
}

/* Terms. */

static bool holds_terms(const struct rl_shard *shard, uint32_t offset, const struct rl_space *space,
                        const struct rl_limit *limit)
{
    const struct terms *terms = terms_at(shard, offset);
    return (entry_at(shard, offset)->flags & ENTRY_TERMS) && rl_limit_equal(&terms->limit, limit) &&
           rl_space_equal(&terms->space, space);
}

static uint32_t intern_terms(struct rl_shard *shard, const struct rl_space *space,
                             const struct rl_limit *limit)
{
    if (shard->recent_terms && holds_terms(shard, shard->recent_terms, space, limit))
        return shard->recent_terms;

    uint64_t hash = rl_key_make(&shard->seed, space, (const char *)limit, sizeof(*limit)).hash;
    struct probe probe = probe_start(shard, hash);
    uint32_t offset;
    while ((offset = probe_seek(shard, &probe)) && !holds_terms(shard, offset, space, limit))
        probe_advance(shard, &probe);
    if (!offset) {
        offset = append(shard, hash, TERMS_BYTES);
        *entry_at(shard, offset) = (struct rl_entry){.flags = ENTRY_TERMS};
        *terms_at(shard, offset) = (struct terms){*limit, *space};
        shard->terms++;
    }
    shard->recent_terms = offset;
    return offset;
}

/* Buckets. */

const struct rl_limit *rl_shard_limit(const struct rl_shard *shard, const struct rl_entry *entry)
{
    return &terms_at(shard, entry->terms)->limit;
}

void rl_shard_read(const struct rl_shard *shard, const struct rl_entry *entry,
                   struct rl_bucket *bucket)
{
    bucket->limit = *rl_shard_limit(shard, entry);
    bucket->tokens = entry->tokens;
    bucket->parts = entry->parts;
    bucket->updated_us = entry->updated_us;
    bucket->arrived_s = entry->arrived_s;
    bucket->flags = entry->flags;
}

bool rl_shard_write_needs_room(const struct rl_shard *shard, const struct rl_entry *entry,
                               const struct rl_bucket *bucket)
{
    return !entry || !rl_limit_equal(rl_shard_limit(shard, entry), &bucket->limit);
}

size_t rl_shard_write_bytes(const struct rl_key *key)
{
    return bucket_bytes(key->user_length) + TERMS_BYTES;
}

void rl_shard_write(struct rl_shard *shard, struct rl_entry *entry, const struct rl_key *key,
                    const struct rl_bucket *bucket)
{
    if (rl_shard_write_needs_room(shard, entry, bucket)) {
        uint32_t terms = intern_terms(shard, key->space, &bucket->limit);
        if (!entry) {
            entry = entry_at(shard, append(shard, key->hash, bucket_bytes(key->user_length)));
            entry->user_length = (uint16_t)key->user_length;
            memcpy(entry->user, key->user, key->user_length);
            shard->buckets++;
        }
        entry->terms = terms;
    }
    entry->tokens = bucket->tokens;
    entry->parts = bucket->parts;
    entry->updated_us = bucket->updated_us;
    entry->arrived_s = bucket->arrived_s;
    entry->flags = bucket->flags;
}

void rl_shard_erase(struct rl_shard *shard, struct rl_entry *entry)
{
    entry->flags |= ENTRY_DEAD;
    shard->dead_bytes += entry_bytes(entry);
    shard->buckets--;
}

/* Returns the next live bucket from `*position` on, and moves that past it. */
static struct rl_entry *next_bucket(const struct rl_shard *shard, size_t *position)
{
    while (*position < shard->used_bytes) {
        struct rl_entry *entry = (struct rl_entry *)(shard->entries + *position);
        *position += entry_bytes(entry);
        if (!(entry->flags & (ENTRY_DEAD | ENTRY_TERMS)))
            return entry;
    }
    return NULL;
}

size_t rl_shard_visit(struct rl_shard *shard, rl_visitor *visitor, void *context)
{
    size_t before = shard->buckets;
    size_t position = 0;
    for (struct rl_entry *entry; (entry = next_bucket(shard, &position));) {
        struct rl_key key = {&terms_at(shard, entry->terms)->space, entry->user, entry->user_length,
                             0};
        struct rl_bucket bucket;
        rl_shard_read(shard, entry, &bucket);
        if (visitor(context, &key, &bucket))
            rl_shard_erase(shard, entry);
    }
    return before - shard->buckets;
}

/* Memory. */

void rl_shard_finish(struct rl_shard *shard)
{
    if (shard->slots)
        munmap(shard->slots, index_bytes(shard) + shard->room_bytes);
    *shard = (struct rl_shard){.seed = shard->seed, .max_bytes = shard->max_bytes};
}

/* Sizes the index for half as many records again, or for as many as the bound has room for. Pages
 * that hold no entry yet are never touched, so room for entries is free. */
static bool map(struct rl_shard *shard, size_t records, size_t bytes)
{
    size_t affordable = shard->max_bytes / (bytes / records + 5);
    size_t planned = MAX(MIN(records + records / 2, affordable), records + records / 32 + 8);
    size_t slot_count = roundup(MAX(planned, MIN_RECORDS) * 5 / 4, UNIT);
    size_t room_bytes = bytes * 2 + PAGE_BYTES;
    if (room_bytes / UNIT > INT32_MAX)
        return false;

    size_t slot_bytes = slot_count * sizeof(*shard->slots);
    void *memory = mmap(NULL, slot_bytes + room_bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return false;
    /* Hints only. A huge page would make the untouched room resident. */
    madvise(memory, slot_bytes + room_bytes, MADV_NOHUGEPAGE);
    madvise(memory, slot_bytes + bytes, MADV_POPULATE_WRITE);

    shard->slots = memory;
    shard->entries = (char *)memory + slot_bytes;
    shard->slot_count = (uint32_t)slot_count;
    shard->offset_mask = UINT32_MAX >> __builtin_clz((uint32_t)(room_bytes / UNIT + 1));
    shard->room_bytes = room_bytes;
    return true;
}

static void copy_bucket(struct rl_shard *to, struct rl_shard *from, const struct rl_entry *entry)
{
    const struct terms *terms = terms_at(from, entry->terms);
    uint32_t *copied_terms = &entry_at(from, entry->terms)->terms;
    if (!*copied_terms)
        *copied_terms = intern_terms(to, &terms->space, &terms->limit);

    uint64_t hash = rl_key_make(&to->seed, &terms->space, entry->user, entry->user_length).hash;
    size_t bytes = entry_bytes(entry);
    struct rl_entry *copy = memcpy(entry_at(to, append(to, hash, bytes)), entry, bytes);
    copy->terms = *copied_terms;
    to->buckets++;
}

/* Terms that no bucket uses any longer are left behind, like the dead. */
static bool rebuild(struct rl_shard *shard, size_t extra_records, size_t extra_bytes)
{
    struct rl_shard fresh = {.seed = shard->seed, .max_bytes = shard->max_bytes};
    size_t terms = MIN(shard->terms, shard->buckets);
    size_t records = shard->buckets + terms + extra_records;
    size_t bytes = shard->used_bytes - shard->dead_bytes - (shard->terms - terms) * TERMS_BYTES;
    if (records > 0 && !map(&fresh, records, bytes + extra_bytes))
        return false;

    size_t position = 0;
    for (struct rl_entry *entry; fresh.slots && (entry = next_bucket(shard, &position));)
        copy_bucket(&fresh, shard, entry);
    rl_shard_finish(shard);
    *shard = fresh;
    return true;
}

bool rl_shard_reserve(struct rl_shard *shard, size_t writes, size_t bytes)
{
    size_t records = writes * 2; /* a bucket and its terms */
    if (shard->used_bytes + bytes <= shard->room_bytes &&
        (shard->slots_taken + records) * 5 <= (size_t)shard->slot_count * 4)
        return true;
    return rebuild(shard, records, bytes);
}

void rl_shard_compact(struct rl_shard *shard)
{
    /* Without memory for the copy, the shard stays as it is. */
    rebuild(shard, 0, 0);
}

size_t rl_shard_bytes(const struct rl_shard *shard)
{
    return index_bytes(shard) + shard->used_bytes;
}

size_t rl_shard_terms_bytes(const struct rl_shard *shard)
{
    return shard->terms * TERMS_BYTES;
}
