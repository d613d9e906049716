#include "core/shard.h"

#include <assert.h>
#include <sys/mman.h>
#include <sys/param.h>

#define WORD_BYTES sizeof(int64_t)
#define MIN_RECORDS 96
#define PAGE_BYTES 4096
#define INDEX_BYTES_PER_RECORD 8 /* on average, between two growths */

struct __attribute__((packed)) entry {
    struct shared_limit *limit; /* NULL once it is dead */
    unsigned user_length : 11;
    unsigned words : 10; /* that it has room for; the record's last ones may be zeros */
    unsigned flags : 11;
    char bytes[]; /* the user, and then the words */
};

static_assert(MAX_KEY_USER_BYTES < 1 << 11 && 2 * MAX_RECORD_WORDS < 1 << 10 &&
                  RECORD_FLAGS < 1 << 11,
              "a record fits an entry");

static size_t bytes_for(size_t user_length, size_t words)
{
    return sizeof(struct entry) + user_length + words * WORD_BYTES;
}

static size_t bytes_of(const struct entry *entry)
{
    return bytes_for(entry->user_length, entry->words);
}

static size_t index_bytes(const struct shard *shard)
{
    return shard->slot_count * sizeof(*shard->slots);
}

/* Offsets count from 1, so that a slot of 0 is free. */
static struct entry *entry_at(const struct shard *shard, size_t offset)
{
    return (struct entry *)((char *)shard->slots + index_bytes(shard) + offset - 1);
}

/* The index: linear probing, at most three fifths full. */

struct probe {
    uint32_t position;
    uint32_t tag;
};

static struct probe probe_start(const struct shard *shard, uint64_t hash)
{
    return (struct probe){
        .position = (uint32_t)(((hash & UINT32_MAX) * shard->slot_count) >> 32),
        /* The top of the hash chose the shard, so the tag comes from just under it. */
        .tag = (uint32_t)(hash >> 16) & ~shard->offset_mask,
    };
}

static void probe_advance(const struct shard *shard, struct probe *probe)
{
    if (++probe->position == shard->slot_count)
        probe->position = 0;
}

/* Stops on the next slot with the probe's tag and returns its offset, or on a free slot: 0. */
static uint32_t probe_seek(const struct shard *shard, struct probe *probe)
{
    for (;; probe_advance(shard, probe)) {
        uint32_t slot = atomic_load_explicit(&shard->slots[probe->position], memory_order_relaxed);
        if ((slot == 0) | ((slot & ~shard->offset_mask) == probe->tag))
            return slot & shard->offset_mask;
    }
}

static struct entry *append(struct shard *shard, uint64_t hash, size_t bytes)
{
    assert(shard->used_bytes + bytes <= shard->room_bytes);
    /* Taking over a dead entry's slot keeps a key that comes and goes from building a chain. */
    struct probe probe = probe_start(shard, hash);
    uint32_t taken;
    while ((taken = probe_seek(shard, &probe)) && entry_at(shard, taken)->limit)
        probe_advance(shard, &probe);

    uint32_t offset = (uint32_t)shard->used_bytes + 1;
    atomic_store_explicit(&shard->slots[probe.position], probe.tag | offset, memory_order_relaxed);
    shard->slots_taken += !taken;
    shard->used_bytes += bytes;
    shard->records++;
    assert(shard->slots_taken < shard->slot_count);
    return entry_at(shard, offset);
}

struct entry *shard_find(const struct shard *shard, const struct key *key)
{
    if (!shard->slots)
        return NULL;
    struct probe probe = probe_start(shard, key->hash);
    for (uint32_t offset; (offset = probe_seek(shard, &probe)); probe_advance(shard, &probe)) {
        struct entry *entry = entry_at(shard, offset);
        __builtin_prefetch(entry->bytes + key->user_length + 2 * WORD_BYTES - 1, 1);
        if (entry->limit && entry->user_length == key->user_length &&
            memcmp(entry->bytes, key->user, key->user_length) == 0 &&
            policy_name_equal(&entry->limit->policy, key->policy))
            return entry;
    }
    return NULL;
}

void shard_prefetch_slot(const struct shard *shard, uint64_t hash)
{
    if (shard->slots)
        __builtin_prefetch(&shard->slots[probe_start(shard, hash).position]);
}

void shard_prefetch_entry(const struct shard *shard, uint64_t hash)
{
    struct probe probe = probe_start(shard, hash);
    uint32_t offset = shard->slots ? probe_seek(shard, &probe) : 0;
    if (offset) {
        __builtin_prefetch(entry_at(shard, offset), 1);
        __builtin_prefetch(entry_at(shard, offset)->bytes + 31, 1); /* as far as memcmp reads */
    }
}

/* Records. */

void shard_read(const struct entry *entry, struct record *record)
{
    bool is_whole = record_unpack(record, &entry->limit->limit, entry->flags,
                                  entry->bytes + entry->user_length, entry->words);
    assert(is_whole);
    (void)is_whole;
}

void shard_overwrite(struct entry *entry, const struct record *record)
{
    if (entry->flags != record->flags)
        entry->flags = record->flags & RECORD_FLAGS;
    record_pack(record, entry->bytes + entry->user_length, entry->words);
}

static bool has_room_for(const struct entry *entry, const struct record *record)
{
    return record_fits(record, entry->words) && !((entry->flags ^ record->flags) & RECORD_IS_ID);
}

bool shard_can_overwrite(const struct entry *entry, const struct record *record)
{
    return limit_equal(record->limit, &entry->limit->limit) && has_room_for(entry, record);
}

struct shared_limit *shard_hold_limit(struct shard *shard, const struct key *key,
                                      const struct limit *limit)
{
    struct ledger *ledger = &shard->common->ledger;
    struct shared_limit *recent = shard->recent_limit;
    if (recent && limit_equal(&recent->limit, limit) &&
        policy_name_equal(&recent->policy, key->policy))
        return shared_limit_hold(recent);

    struct shared_limit *shared = ledger_hold(ledger, key->policy, limit);
    if (!shared)
        return NULL;
    if (recent)
        ledger_release(ledger, recent);
    shard->recent_limit = shared_limit_hold(shared);
    return shared;
}

static _Atomic size_t *count_in(struct account *account, unsigned flags)
{
    return flags & RECORD_IS_ID ? &account->ids : &account->buckets;
}

void shard_erase(struct shard *shard, struct entry *entry)
{
    struct account *account = entry->limit->account;
    ledger_credit(&shard->common->ledger, account, bytes_of(entry) + INDEX_BYTES_PER_RECORD);
    --*count_in(account, entry->flags);
    ledger_release(&shard->common->ledger, entry->limit);
    entry->limit = NULL;
    shard->dead_bytes += bytes_of(entry);
    shard->records--;
}

/* A large record is one that grows, so it gets room to, or it would be copied at every take. */
static size_t words_to_allot(const struct record *record)
{
    size_t words = record_words(record);
    return words > 12 ? words + words / 3 : words;
}

size_t shard_write_bytes(const struct key *key, const struct record *record)
{
    return bytes_for(key->user_length, words_to_allot(record));
}

void shard_write(struct shard *shard, struct entry *entry, const struct key *key,
                 const struct record *record, struct shared_limit *limit)
{
    if (entry && has_room_for(entry, record)) {
        ledger_release(&shard->common->ledger, entry->limit);
    } else {
        if (entry)
            shard_erase(shard, entry);
        size_t words = words_to_allot(record);
        size_t bytes = bytes_for(key->user_length, words);
        entry = append(shard, key->hash, bytes);
        entry->user_length = key->user_length & 0x7FF;
        entry->words = words & 0x3FF;
        memcpy(entry->bytes, key->user, key->user_length);
        ledger_charge(&shard->common->ledger, limit->account, bytes + INDEX_BYTES_PER_RECORD);
        ++*count_in(limit->account, record->flags);
        shard->common->ledger.bytes += bytes;
    }
    entry->limit = limit;
    shard_overwrite(entry, record);
}

/* Returns the next live entry from `*position` on, and moves that past it. */
static struct entry *next_entry(const struct shard *shard, size_t *position)
{
    while (*position < shard->used_bytes) {
        struct entry *entry = entry_at(shard, *position + 1);
        *position += bytes_of(entry);
        if (entry->limit)
            return entry;
    }
    return NULL;
}

size_t shard_visit(struct shard *shard, record_visitor *visitor, void *context)
{
    size_t forgotten = 0;
    size_t position = 0;
    for (struct entry *entry; (entry = next_entry(shard, &position));) {
        struct key key = {&entry->limit->policy, entry->bytes, entry->user_length, 0};
        struct record record;
        shard_read(entry, &record);
        if (visitor(context, &key, &record)) {
            shard_erase(shard, entry);
            forgotten += !(record.flags & RECORD_IS_ID);
        }
    }
    return forgotten;
}

/* Memory. */

void shard_finish(struct shard *shard)
{
    if (shard->slots)
        munmap(shard->slots, index_bytes(shard) + shard->room_bytes);
}

/* Sizes the index for half as many records again. Pages that hold no entry yet are never touched,
 * so room for entries is free. */
static bool map(struct shard *shard, size_t records, size_t bytes)
{
    size_t slot_count = MAX(records + records / 2, MIN_RECORDS) * 5 / 3;
    size_t room_bytes = bytes * 2 + PAGE_BYTES;
    if (room_bytes > INT32_MAX)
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
    shard->slot_count = (uint32_t)slot_count;
    shard->offset_mask = UINT32_MAX >> __builtin_clz((uint32_t)room_bytes);
    shard->room_bytes = room_bytes;
    return true;
}

static bool rebuild(struct shard *shard, size_t extra_records, size_t extra_bytes)
{
    struct shard_common *common = shard->common;
    struct shard old = *shard;
    struct shard fresh = {.rebuilds = old.rebuilds + 1, .common = common};
    size_t records = old.records + extra_records;
    if (records > 0) {
        if (!map(&fresh, records, old.used_bytes - old.dead_bytes + extra_bytes))
            return false;
        fresh.recent_limit = old.recent_limit;
    } else if (old.recent_limit) {
        ledger_release(&common->ledger, old.recent_limit);
    }

    size_t position = 0;
    for (struct entry *entry; fresh.slots && (entry = next_entry(&old, &position));) {
        struct key key =
            key_make(&common->seed, &entry->limit->policy, entry->bytes, entry->user_length);
        memcpy(append(&fresh, key.hash, bytes_of(entry)), entry, bytes_of(entry));
    }
    common->ledger.bytes += index_bytes(&fresh) - index_bytes(&old) - old.dead_bytes;

    pthread_rwlock_wrlock(&common->mappings);
    *shard = fresh;
    pthread_rwlock_unlock(&common->mappings);
    shard_finish(&old);
    return true;
}

bool shard_reserve(struct shard *shard, size_t writes, size_t bytes)
{
    if (shard->used_bytes + bytes <= shard->room_bytes &&
        (shard->slots_taken + writes) * 5 <= (size_t)shard->slot_count * 3)
        return true;
    return rebuild(shard, writes, bytes);
}

void shard_compact(struct shard *shard)
{
    rebuild(shard, 0, 0);
}
