/* Records by key, in shards that each have a lock, within one bound on memory. */
#pragma once

#include "core/rule.h"
#include "core/shard.h"

#define MAX_SHARDS 32768

struct table;

struct table_options {
    struct seed seed;      /* the one that its keys are made with */
    size_t shard_count;    /* 1 to MAX_SHARDS */
    size_t max_bytes;      /* 0 for no bound */
    size_t likely_records; /* to make room for at once, which saves growing to that */
    bool unlocked;         /* for one thread */
};

struct table_usage {
    size_t records;
    size_t ids; /* among those */
    size_t bytes;
};

struct change {
    const struct key *key;
    const struct record *record; /* NULL where it is erased */
};

/* Is told of all that one transaction changes, under its locks, and so in each record's order. */
typedef void table_observer(void *context, const struct change *changes, size_t count);

struct table *table_create(const struct table_options *options);
/* Accepts NULL. */
void table_destroy(struct table *table);

/* Before any transaction runs. */
void table_observe(struct table *table, table_observer *observer, void *context);

/* Locks the steps' records, applies the rule and writes, all or nothing. */
enum failure table_apply(struct table *table, struct transaction *transaction);
/* The same with a table for each key. */
enum failure tables_apply(struct table *const *tables, struct transaction *transaction);

/* Starts loading what these keys will need, so that their cache misses overlap. `long_ones` has a
 * bit for each whose record is of a kind that grows. */
void table_prefetch(struct table *table, const uint64_t *hashes, size_t count, uint64_t long_ones);

/* The record's limit is its own copy. */
bool table_get(struct table *table, const struct key *key, struct record *record);
/* Ignores the bound: a record that was stored once is not dropped for want of room. */
bool table_put(struct table *table, const struct key *key, const struct record *record);
void table_erase(struct table *table, const struct key *key);
/* For a cache: in a table at its bound, the key's shard is emptied first. */
void table_put_evicting(struct table *table, const struct key *key, const struct record *record);

/* Both hold one lock at a time, give freed memory back, and return how many were forgotten. */
size_t table_visit(struct table *table, record_visitor *visitor, void *context);
size_t table_visit_shard(struct table *table, size_t shard, record_visitor *visitor, void *context);

/* The context of visit_to_sweep, which forgets what has expired. */
struct sweep {
    int64_t now_us;
    struct grace grace;
    int64_t skew_us;
};
record_visitor visit_to_sweep, visit_to_forget;

size_t table_shard_count(const struct table *table);
struct table_usage table_usage(struct table *table);
/* Takes no lock. */
size_t table_bytes(const struct table *table);
size_t table_buckets_of(struct table *table, const char *account);
