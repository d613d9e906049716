/* Buckets by key, in shards that each have a lock and an equal share of the memory bound. */
#pragma once

#include "core/shard.h"

#define RL_MAX_SHARDS 32768

struct rl_table;

struct rl_table_options {
    struct rl_seed seed; /* the one that its keys are made with */
    size_t shard_count;  /* 1 to RL_MAX_SHARDS */
    size_t max_bytes;    /* 0 for no bound */
    bool unlocked;       /* for one thread, or for readers only */
};

struct rl_table_usage {
    size_t buckets;
    size_t bytes;
    uint64_t changes; /* grows with every step that writes, and every rl_table_put */
};

struct rl_table *rl_table_create(const struct rl_table_options *options);
void rl_table_destroy(struct rl_table *table);

/* Locks the steps' buckets, applies the rule and writes, all or nothing. */
enum rl_status rl_table_apply(struct rl_table *table, struct rl_step *steps, size_t count,
                              const struct rl_time *time);
/* The same with a table for each step. */
enum rl_status rl_tables_apply(struct rl_table *const *tables, struct rl_step *steps, size_t count,
                               const struct rl_time *time);

/* Starts loading what these keys will need, so that their cache misses overlap. */
void rl_table_prefetch(struct rl_table *table, const uint64_t *hashes, size_t count);

bool rl_table_get(struct rl_table *table, const struct rl_key *key, struct rl_bucket *bucket);
/* For a table that is no longer written: the key's limit where it lies, or NULL. */
const struct rl_limit *rl_table_limit(struct rl_table *table, const struct rl_key *key);
/* Ignores the bound: a bucket that was stored once is not dropped for want of room. */
bool rl_table_put(struct rl_table *table, const struct rl_key *key, const struct rl_bucket *bucket);

/* For a cache: a shard at its bound is emptied to make room. A NULL bucket is forgotten. */
void rl_table_cache(struct rl_table *table, const struct rl_key *key,
                    const struct rl_bucket *bucket);

/* Both hold one lock at a time, give freed memory back, and return how many were forgotten. */
size_t rl_table_visit(struct rl_table *table, rl_visitor *visitor, void *context);
size_t rl_table_visit_shard(struct rl_table *table, size_t shard, rl_visitor *visitor,
                            void *context);

/* A visitor that forgets what has expired; its context is this. */
struct rl_sweep {
    int64_t now_us;
    struct rl_grace grace;
};
bool rl_sweep_visitor(void *sweep, const struct rl_key *key, const struct rl_bucket *bucket);
bool rl_forget_visitor(void *unused, const struct rl_key *key, const struct rl_bucket *bucket);

size_t rl_table_shard_count(const struct rl_table *table);
struct rl_table_usage rl_table_usage(struct rl_table *table);
