#include <ratelimit/collector.h>

#include "core/arguments.h"
#include "core/table.h"
#include "core/ticker.h"

#include <pthread.h>
#include <stdlib.h>

#define SHARD_COUNT 256

struct rl_collector {
    struct rl_limit limit;
    struct rl_seed seed; /* its own, which also keeps equal keys of two collectors apart */
    struct rl_space space;
    struct rl_table *table;

    pthread_mutex_t pruning_mutex;
    struct rl_ticker *pruner;
    rl_clock *clock;
    void *clock_context;
};

struct rl_collector *rl_collector_create(const struct rl_limit *limit)
{
    struct rl_collector *collector = malloc(sizeof(*collector));
    if (!collector)
        return NULL;
    *collector = (struct rl_collector){.limit = *limit, .pruning_mutex = PTHREAD_MUTEX_INITIALIZER};
    rl_seed_init(&collector->seed);
    collector->table = rl_table_create(
        &(struct rl_table_options){.seed = collector->seed, .shard_count = SHARD_COUNT});
    if (!collector->table) {
        free(collector);
        return NULL;
    }
    return collector;
}

void rl_collector_destroy(struct rl_collector *collector)
{
    if (!collector)
        return;
    rl_collector_stop_pruning(collector);
    rl_table_destroy(collector->table);
    free(collector);
}

static enum rl_status prepare(struct rl_step *step, const struct rl_collector *collector,
                              const char *key, int64_t now_us)
{
    size_t length = key ? strnlen(key, RL_MAX_KEY_BYTES + 1) : 0;
    if (length < 1 || length > RL_MAX_KEY_BYTES)
        return RL_BAD_KEY;
    step->key = rl_key_make(&collector->seed, &collector->space, key, length);
    step->limit = &collector->limit;
    return rl_check_arguments(step->tokens, now_us);
}

static enum rl_status run(struct rl_step *step, struct rl_collector *collector, const char *key,
                          int64_t now_us)
{
    struct rl_time time = rl_time_at(now_us);
    enum rl_status status = prepare(step, collector, key, now_us);
    return status == RL_OK ? rl_table_apply(collector->table, step, 1, &time) : status;
}

int rl_collector_take_all(struct rl_collector_take *takes, size_t count, int64_t now_us)
{
    if (count < 1 || count > RL_MAX_TAKES)
        return RL_BAD_COUNT;
    struct rl_table *tables[RL_MAX_TAKES] = {0};
    struct rl_step steps[RL_MAX_TAKES];
    for (size_t i = 0; i < count; i++) {
        steps[i] = (struct rl_step){.action = RL_CHECK, .tokens = takes[i].tokens};
        enum rl_status status = prepare(&steps[i], takes[i].collector, takes[i].key, now_us);
        if (status != RL_OK)
            return status;
        tables[i] = takes[i].collector->table;
    }

    struct rl_time time = rl_time_at(now_us);
    enum rl_status status = rl_tables_apply(tables, steps, count, &time);
    if (status != RL_OK)
        return status;
    for (size_t i = 0; i < count; i++)
        takes[i].verdict = rl_step_verdict(&steps[i]);
    return rl_steps_allowed(steps, count);
}

int rl_collector_take(struct rl_collector *collector, const char *key, int64_t tokens,
                      int64_t now_us, struct rl_verdict *verdict)
{
    struct rl_collector_take take = {.collector = collector, .key = key, .tokens = tokens};
    int result = rl_collector_take_all(&take, 1, now_us);
    if (verdict)
        *verdict = take.verdict;
    return result;
}

int64_t rl_collector_add(struct rl_collector *collector, const char *key, int64_t amount,
                         int64_t now_us)
{
    struct rl_step step = {.action = RL_ADD, .tokens = amount};
    enum rl_status status = run(&step, collector, key, now_us);
    return status == RL_OK ? step.added : status;
}

int64_t rl_collector_remaining(struct rl_collector *collector, const char *key, int64_t now_us)
{
    struct rl_step step = {.action = RL_PEEK};
    enum rl_status status = run(&step, collector, key, now_us);
    return status == RL_OK ? rl_step_verdict(&step).remaining : status;
}

int64_t rl_collector_count(struct rl_collector *collector, const char *key, int64_t now_us)
{
    int64_t remaining = rl_collector_remaining(collector, key, now_us);
    return remaining < 0 ? remaining : collector->limit.capacity - remaining;
}

int64_t rl_collector_till_empty(struct rl_collector *collector, const char *key, int64_t now_us)
{
    struct rl_step step = {.action = RL_PEEK};
    enum rl_status status = run(&step, collector, key, now_us);
    return status == RL_OK ? rl_step_verdict(&step).reset_after_us : status;
}

int64_t rl_collector_capacity(const struct rl_collector *collector)
{
    return collector->limit.capacity;
}

double rl_collector_rate(const struct rl_collector *collector)
{
    return rl_limit_rate(&collector->limit);
}

int64_t rl_collector_remove(struct rl_collector *collector, const char *key)
{
    struct rl_step step = {.action = RL_REMOVE};
    enum rl_status status = run(&step, collector, key, 0);
    return status == RL_OK ? (int64_t)step.known : status;
}

int64_t rl_collector_reset(struct rl_collector *collector)
{
    return (int64_t)rl_table_visit(collector->table, rl_forget_visitor, NULL);
}

static bool is_full(void *now_us, const struct rl_key *key, const struct rl_bucket *bucket)
{
    (void)key;
    return rl_bucket_is_full_at(bucket, *(int64_t *)now_us);
}

int64_t rl_collector_prune(struct rl_collector *collector, int64_t now_us)
{
    return now_us < 0 ? RL_BAD_TIME : (int64_t)rl_table_visit(collector->table, is_full, &now_us);
}

static void prune_by_clock(void *context)
{
    struct rl_collector *collector = context;
    rl_collector_prune(collector, collector->clock(collector->clock_context));
}

enum rl_status rl_collector_start_pruning(struct rl_collector *collector, int64_t interval_us,
                                          rl_clock *clock, void *context)
{
    if (interval_us < RL_MIN_PERIOD || interval_us > RL_MAX_PERIOD)
        return RL_BAD_PERIOD;
    pthread_mutex_lock(&collector->pruning_mutex);
    rl_ticker_destroy(collector->pruner);
    collector->clock = clock;
    collector->clock_context = context;
    collector->pruner = rl_ticker_create(interval_us, prune_by_clock, collector);
    enum rl_status status = collector->pruner ? RL_OK : RL_NO_MEMORY;
    pthread_mutex_unlock(&collector->pruning_mutex);
    return status;
}

void rl_collector_stop_pruning(struct rl_collector *collector)
{
    pthread_mutex_lock(&collector->pruning_mutex);
    rl_ticker_destroy(collector->pruner);
    collector->pruner = NULL;
    pthread_mutex_unlock(&collector->pruning_mutex);
}
