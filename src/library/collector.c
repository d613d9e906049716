#include <ratelimit/collector.h>

#include "core/kinds/bucket.h"
#include "core/table.h"
#include "core/ticker.h"
#include "library/steps.h"

#include <pthread.h>
#include <stdlib.h>

#define SHARD_COUNT 256

struct rl_collector {
    struct limit limit;
    struct seed seed;
    struct policy_name name; /* empty */
    struct table *table;

    pthread_mutex_t pruning_mutex;
    struct ticker *pruner;
    rl_clock *clock;
    void *clock_context;
};

struct rl_collector *rl_collector_create(const struct rl_limit *limit)
{
    struct rl_collector *collector = malloc(sizeof(*collector));
    if (!collector)
        return NULL;
    *collector = (struct rl_collector){.limit = bucket_limit_of(limit),
                                       .pruning_mutex = PTHREAD_MUTEX_INITIALIZER};
    seed_init(&collector->seed);
    collector->table =
        table_create(&(struct table_options){.seed = collector->seed, .shard_count = SHARD_COUNT});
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
    table_destroy(collector->table);
    free(collector);
}

static enum rl_status prepare(struct step *step, const struct rl_collector *collector,
                              const char *key, int64_t tokens, int64_t now_us)
{
    size_t length = key ? strnlen(key, RL_MAX_KEY_BYTES + 1) : 0;
    if (length < 1 || length > RL_MAX_KEY_BYTES)
        return RL_BAD_KEY;
    step->key = key_make(&collector->seed, &collector->name, key, length);
    step_init(step, &collector->limit, tokens);
    return check_arguments(tokens, now_us);
}

/* `step` gets the outcome. */
static enum rl_status run(struct rl_collector *collector, enum action action, const char *key,
                          int64_t tokens, int64_t now_us, struct step *step)
{
    enum rl_status status = prepare(step, collector, key, tokens, now_us);
    if (status != RL_OK)
        return status;
    struct transaction transaction = transaction_at(action, step, 1, now_us);
    return table_apply(collector->table, &transaction) ? RL_NO_MEMORY : RL_OK;
}

int rl_collector_take_all(struct rl_collector_take *takes, size_t count, int64_t now_us)
{
    if (count < 1 || count > RL_MAX_TAKES)
        return RL_BAD_COUNT;
    struct table *tables[RL_MAX_TAKES] = {0};
    struct step steps[RL_MAX_TAKES];
    for (size_t i = 0; i < count; i++) {
        enum rl_status status =
            prepare(&steps[i], takes[i].collector, takes[i].key, takes[i].tokens, now_us);
        if (status != RL_OK)
            return status;
        tables[i] = takes[i].collector->table;
    }

    struct transaction transaction = transaction_at(ACTION_CHECK, steps, count, now_us);
    if (tables_apply(tables, &transaction))
        return RL_NO_MEMORY;
    for (size_t i = 0; i < count; i++)
        takes[i].verdict = verdict_of(&steps[i].outcome);
    return transaction_allowed(&transaction);
}

int rl_collector_take(struct rl_collector *collector, const char *key, int64_t tokens,
                      int64_t now_us, struct rl_verdict *verdict)
{
    struct step step;
    enum rl_status status = run(collector, ACTION_CHECK, key, tokens, now_us, &step);
    if (verdict)
        *verdict = status == RL_OK ? verdict_of(&step.outcome) : (struct rl_verdict){0};
    return status == RL_OK ? step.outcome.allowed : status;
}

int64_t rl_collector_add(struct rl_collector *collector, const char *key, int64_t amount,
                         int64_t now_us)
{
    struct step step;
    enum rl_status status = run(collector, ACTION_ADD, key, amount, now_us, &step);
    return status == RL_OK ? step.outcome.moved : status;
}

int64_t rl_collector_remaining(struct rl_collector *collector, const char *key, int64_t now_us)
{
    struct step step;
    enum rl_status status = run(collector, ACTION_PEEK, key, 0, now_us, &step);
    return status == RL_OK ? step.outcome.state.remaining : status;
}

int64_t rl_collector_count(struct rl_collector *collector, const char *key, int64_t now_us)
{
    int64_t remaining = rl_collector_remaining(collector, key, now_us);
    return remaining < 0 ? remaining : collector->limit.capacity - remaining;
}

int64_t rl_collector_till_empty(struct rl_collector *collector, const char *key, int64_t now_us)
{
    struct step step;
    enum rl_status status = run(collector, ACTION_PEEK, key, 0, now_us, &step);
    return status == RL_OK ? step.outcome.state.reset_after_us : status;
}

int64_t rl_collector_capacity(const struct rl_collector *collector)
{
    return collector->limit.capacity;
}

double rl_collector_rate(const struct rl_collector *collector)
{
    struct rl_limit limit = bucket_public_limit(&collector->limit);
    return rl_limit_rate(&limit);
}

int64_t rl_collector_remove(struct rl_collector *collector, const char *key)
{
    struct step step;
    enum rl_status status = run(collector, ACTION_REMOVE, key, 0, 0, &step);
    return status == RL_OK ? (int64_t)step.outcome.was_known : status;
}

int64_t rl_collector_reset(struct rl_collector *collector)
{
    return (int64_t)table_visit(collector->table, visit_to_forget, NULL);
}

static bool is_full(void *now_us, const struct key *key, const struct record *record)
{
    (void)key;
    return record_has_expired_at(record, *(int64_t *)now_us);
}

int64_t rl_collector_prune(struct rl_collector *collector, int64_t now_us)
{
    return now_us < 0 ? RL_BAD_TIME : (int64_t)table_visit(collector->table, is_full, &now_us);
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
    ticker_destroy(collector->pruner);
    collector->clock = clock;
    collector->clock_context = context;
    collector->pruner = ticker_create(interval_us, prune_by_clock, collector);
    enum rl_status status = collector->pruner ? RL_OK : RL_NO_MEMORY;
    pthread_mutex_unlock(&collector->pruning_mutex);
    return status;
}

void rl_collector_stop_pruning(struct rl_collector *collector)
{
    pthread_mutex_lock(&collector->pruning_mutex);
    ticker_destroy(collector->pruner);
    collector->pruner = NULL;
    pthread_mutex_unlock(&collector->pruning_mutex);
}
