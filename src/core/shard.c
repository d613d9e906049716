#include "core/shard.h"

#include <assert.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#define WORD_BYTES sizeof(int64_t)
#define MIN_RECORDS 96
#define PAGE_BYTES ((size_t)getpagesize())
#define MAX_SPARE_WORDS 64
#define MAX_ROOM_BYTES ((size_t)1 << 31)
#define SMALL_WORDS 12            /* a larger entry says how many of its words are in use */
#define INDEX_BYTES_PER_RECORD 12 /* at the most, which is just after it has grown */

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
    return sizeof(struct entry) + user_length + words * WORD_BYTES +
           (words > SMALL_WORDS ? sizeof(uint16_t) : 0);
}

static size_t bytes_of(const struct entry *entry)
{
    return bytes_for(entry->user_length, entry->words);
}

static size_t index_bytes(const struct shard *shard)
{
    return shard->slot_count * sizeof(*shard->slots);
}

/* The index is paid for ahead, so that its growing takes no room that was promised to others. */
static size_t counted_bytes(const struct shard *shard)
{
    return shard->used_bytes + (size_t)shard->slots_taken * INDEX_BYTES_PER_RECORD;
}

/* A power of two. Pages that hold no entry yet are never touched, so room is free. */
static size_t room_bytes(const struct shard *shard)
{
    return shard->slots ? (size_t)shard->offset_mask + 1 : 0;
}

/* Offsets count from 1, so that a slot of 0 is free. */
static struct entry *entry_at(const struct shard *shard, size_t offset)
{
    return (struct entry *)((char *)shard->slots - shard->offset_mask + offset - 2);
}

/* The index: linear probing, at most two thirds full. */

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

static void index_entry(struct shard *shard, uint64_t hash, size_t position)
{
    /* Taking over a dead entry's slot keeps a key that comes and goes from building a chain. */
    struct probe probe = probe_start(shard, hash);
    uint32_t taken;
    while ((taken = probe_seek(shard, &probe)) && entry_at(shard, taken)->limit)
        probe_advance(shard, &probe);
    atomic_store_explicit(&shard->slots[probe.position], probe.tag | (uint32_t)(position + 1),
                          memory_order_relaxed);
    shard->slots_taken += !taken;
    assert(shard->slots_taken < shard->slot_count);
}

/* One call for many pages is cheaper than a fault for each. A sixteenth ahead wastes little. */
static void populate_ahead(const struct shard *shard, size_t bytes)
{
    size_t stride = ((size_t)1 << (63 - __builtin_clzll(shard->used_bytes | 1))) / 16;
    size_t end = shard->used_bytes + bytes;
    if ((shard->used_bytes ^ end) >= stride && stride > PAGE_BYTES)
        madvise(entry_at(shard, (end & ~(stride - 1)) + 1), stride, MADV_POPULATE_WRITE);
}

static struct entry *append(struct shard *shard, uint64_t hash, size_t bytes)
{
    size_t position = shard->used_bytes;
    assert(position + bytes < room_bytes(shard));
    size_t before = counted_bytes(shard);
    populate_ahead(shard, bytes);
    index_entry(shard, hash, position);
    shard->used_bytes += bytes;
    shard->common->ledger.bytes += counted_bytes(shard) - before;
    shard->records++;
    atomic_store_explicit(&shard->likely_end, (uint32_t)shard->used_bytes, memory_order_relaxed);
    return entry_at(shard, position + 1);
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

/* The entry that a search would look at first, or NULL. */
static const struct entry *likely_entry(const struct shard *shard, uint64_t hash)
{
    struct probe probe = probe_start(shard, hash);
    uint32_t offset = shard->slots ? probe_seek(shard, &probe) : 0;
    return offset ? entry_at(shard, offset) : NULL;
}

void shard_prefetch_entry(const struct shard *shard, uint64_t hash)
{
    const struct entry *entry = likely_entry(shard, hash);
    if (entry) {
        __builtin_prefetch(entry, 1);
        __builtin_prefetch(entry->bytes + 31, 1); /* as far as memcmp reads */
    } else if (shard->slots) {
        size_t end = atomic_load_explicit(&shard->likely_end, memory_order_relaxed);
        __builtin_prefetch(entry_at(shard, end + 1), 1);
        __builtin_prefetch(entry_at(shard, end + 1 + CACHE_LINE), 1);
        __builtin_prefetch(&shard->used_bytes, 1);
    }
}

/* Records. */

/* Those in use. */
static const char *words_of(const struct entry *entry, uint16_t *count)
{
    const char *words = entry->bytes + entry->user_length;
    *count = entry->words;
    if (*count <= SMALL_WORDS)
        return words;
    memcpy(count, words, sizeof(*count));
    return words + sizeof(*count);
}

void shard_prefetch_record(const struct shard *shard, uint64_t hash)
{
    const struct entry *entry = likely_entry(shard, hash);
    uint16_t count = 0;
    const char *words = entry ? words_of(entry, &count) : NULL;
    for (size_t offset = 0; words && offset < count * WORD_BYTES + 2 * CACHE_LINE;
         offset += CACHE_LINE)
        __builtin_prefetch(words + offset, 1);
}

void shard_read(const struct entry *entry, struct record *record)
{
    uint16_t count;
    const char *words = words_of(entry, &count);
    bool is_whole = record_unpack(record, &entry->limit->limit, entry->flags, words, count);
    assert(is_whole);
    (void)is_whole;
}

void shard_overwrite(struct entry *entry, const struct record *record)
{
    if (entry->flags != record->flags)
        entry->flags = record->flags & RECORD_FLAGS;
    char *words = entry->bytes + entry->user_length;
    uint16_t count = entry->words;
    if (count > SMALL_WORDS) {
        count = (uint16_t)record_words(record);
        words = mempcpy(words, &count, sizeof(count));
    }
    record_pack(record, words, count);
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

/* A record that has grown is likely to go on, and would otherwise be copied at every take. */
static size_t words_to_allot(const struct record *record)
{
    size_t words = record_words(record);
    bool grows = record->is_known && record->state_words > record->limit->kind->state_words &&
                 !(record->flags & RECORD_IS_ID);
    return grows ? words + MIN(words, MAX_SPARE_WORDS) : words;
}

size_t shard_write_bytes(const struct key *key, const struct record *record)
{
    return bytes_for(key->user_length, words_to_allot(record));
}

/* Until it is given back, what an overdraft has outgrown is part of that overdraft. */
static void leave_behind(struct shard *shard, struct entry *entry)
{
    struct ledger *ledger = &shard->common->ledger;
    if (!ledger_has_room_for(ledger, entry->limit->account)) {
        shard->outgrown_bytes += bytes_of(entry);
        ledger->overdraft += bytes_of(entry);
    }
    shard_erase(shard, entry);
}

void shard_write(struct shard *shard, struct entry *entry, const struct key *key,
                 const struct record *record, struct shared_limit *limit)
{
    if (entry && has_room_for(entry, record)) {
        ledger_release(&shard->common->ledger, entry->limit);
    } else {
        if (entry)
            leave_behind(shard, entry);
        size_t words = words_to_allot(record);
        size_t bytes = bytes_for(key->user_length, words);
        entry = append(shard, key->hash, bytes);
        entry->user_length = key->user_length & 0x7FF;
        entry->words = words & 0x3FF;
        memcpy(entry->bytes, key->user, key->user_length);
        ledger_charge(&shard->common->ledger, limit->account, bytes + INDEX_BYTES_PER_RECORD);
        ++*count_in(limit->account, record->flags);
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
        munmap(entry_at(shard, 1), room_bytes(shard) + index_bytes(shard));
}

/* Leaves the index pointing nowhere. */
static void close_gaps(struct shard *shard)
{
    char *to = (char *)entry_at(shard, 1);
    size_t position = 0;
    for (struct entry *entry; (entry = next_entry(shard, &position));) {
        size_t bytes = bytes_of(entry);
        to = (char *)memmove(to, entry, bytes) + bytes;
    }
    shard->used_bytes -= shard->dead_bytes;
    shard->dead_bytes = 0;
}

/* The kernel moves the entries' pages, if it must, without copying them. */
static bool resize_mapping(struct shard *shard, size_t room, size_t slot_count)
{
    size_t bytes = room + slot_count * sizeof(*shard->slots);
    char *memory = shard->slots ? mremap(entry_at(shard, 1), room_bytes(shard) + index_bytes(shard),
                                         bytes, MREMAP_MAYMOVE)
                                : mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return false;
    /* A huge page would make the untouched room resident. */
    if (!shard->slots)
        madvise(memory, bytes, MADV_NOHUGEPAGE);
    shard->slots = (_Atomic uint32_t *)(memory + room);
    shard->slot_count = (uint32_t)slot_count;
    shard->offset_mask = (uint32_t)room - 1;
    return true;
}

/* Also gives back the pages of the old index, and of the entries that are gone. */
static void build_index(struct shard *shard)
{
    size_t kept = roundup(shard->used_bytes, PAGE_BYTES);
    madvise(entry_at(shard, kept + 1), room_bytes(shard) - kept + index_bytes(shard),
            MADV_DONTNEED);
    madvise(shard->slots, index_bytes(shard), MADV_POPULATE_WRITE);
    shard->slots_taken = 0;
    shard->rebuilds++;

    size_t position = 0;
    for (struct entry *entry; (entry = next_entry(shard, &position));) {
        struct key key =
            key_make(&shard->common->seed, &entry->limit->policy, entry->bytes, entry->user_length);
        index_entry(shard, key.hash, position - bytes_of(entry));
    }
}

static void empty(struct shard *shard)
{
    struct shard_common *common = shard->common;
    struct shard old = *shard;
    pthread_rwlock_wrlock(&common->mappings);
    *shard = (struct shard){.rebuilds = old.rebuilds + 1, .common = common};
    pthread_rwlock_unlock(&common->mappings);
    common->ledger.bytes -= counted_bytes(&old);
    common->ledger.overdraft -= old.outgrown_bytes;
    if (old.recent_limit)
        ledger_release(&common->ledger, old.recent_limit);
    shard_finish(&old);
}

/* Sizes the index for twice the records. Without memory for that, it only closes the gaps. */
__attribute__((noinline)) static bool rebuild(struct shard *shard, size_t extra_records,
                                              size_t extra_bytes)
{
    struct shard_common *common = shard->common;
    size_t before = counted_bytes(shard);
    if (shard->dead_bytes > 0)
        close_gaps(shard);

    size_t records = MAX(2 * (shard->records + extra_records), MIN_RECORDS);
    size_t room = PAGE_BYTES;
    while (room < 2 * (shard->used_bytes + extra_bytes))
        room *= 2;
    pthread_rwlock_wrlock(&common->mappings);
    bool is_resized = room <= MAX_ROOM_BYTES && resize_mapping(shard, room, records * 3 / 2);
    pthread_rwlock_unlock(&common->mappings);

    if (shard->slots)
        build_index(shard);
    common->ledger.bytes += counted_bytes(shard) - before;
    common->ledger.overdraft -= shard->outgrown_bytes;
    shard->outgrown_bytes = 0;
    return is_resized;
}

bool shard_reserve(struct shard *shard, size_t writes, size_t bytes)
{
    if (shard->used_bytes + bytes < room_bytes(shard) &&
        (shard->slots_taken + writes) * 3 <= (size_t)shard->slot_count * 2)
        return true;
    return rebuild(shard, writes, bytes);
}

void shard_compact(struct shard *shard)
{
    if (shard->records == 0)
        empty(shard);
    else
        rebuild(shard, 0, 0);
}
