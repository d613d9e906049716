#include "store/redis/redis.h"

#include "store/redis/queue.h"
#include "store/redis/scan.h"
#include "store/swept_table.h"

#include <sodium.h>
#include <stdlib.h>
#include <sys/param.h>

#define RESOLVERS 2
#define MAX_WAITING_NAMES 1024

struct redis_store {
    struct store store;
    struct redis_context context;
    struct store_options confirmed_options;
    struct store_options local_options;
    struct swept_table confirmed;
    struct swept_table local;
    struct known known;
    struct nodes nodes;
    struct queue queue;
    struct task stop_task;
};

static struct redis_store *redis_of(struct store *store)
{
    return CONTAINER_OF(store, struct redis_store, store);
}

static void hand_over(struct store *store, struct store_job *job, void (*run)(struct task *))
{
    job->store = store;
    job->task.run = run;
    loop_post(&redis_of(store)->context.loop, &job->task);
}

static void admit(struct task *task)
{
    struct store_submission *submission = CONTAINER_OF(task, struct store_submission, job.task);
    queue_admit(&redis_of(submission->job.store)->queue, submission);
}

static bool submit(struct store *store, struct store_submission *submission)
{
    bool has_room = queue_reserve(&redis_of(store)->queue, submission);
    if (has_room)
        hand_over(store, &submission->job, admit);
    return !has_room;
}

static void run_scan(struct task *task)
{
    struct store_scan *scan = CONTAINER_OF(task, struct store_scan, job.task);
    redis_scan_start(&redis_of(scan->job.store)->nodes, scan);
}

/* Or an outage would bring back what was reset. The store's own thread has no time for it. */
static void forget_known_and_scan(struct task *task)
{
    struct store_scan *scan = CONTAINER_OF(task, struct store_scan, job.task);
    struct redis_store *redis = redis_of(scan->job.store);
    context_time_sweep(&redis->context, scan->sweep);
    table_visit(redis->known.confirmed, store_scan_forgets, scan);
    table_visit(redis->known.local, store_scan_forgets, scan);
    hand_over(&redis->store, &scan->job, run_scan);
}

static bool start_scan(struct store *store, struct store_scan *scan)
{
    scan->job.store = store;
    scan->job.task.run = forget_known_and_scan;
    if (pool_submit(redis_of(store)->context.resolvers, &scan->job.task))
        return false;
    scan->job.fault = FAULT_TOO_MANY_SCANS;
    return true;
}

/* How long a write lasts is a setting of Redis's. */
static bool persist(struct store *store, struct store_job *job)
{
    (void)store, (void)job;
    return true;
}

static enum failure decide_alone(struct store *store, struct transaction *transaction)
{
    struct redis_store *redis = redis_of(store);
    transaction->moment.now_us = context_redis_now_us(&redis->context);
    transaction->moment.skew_us = 0;
    return known_decide_alone(&redis->known, transaction);
}

static const char *trouble(struct store *store)
{
    return redis_of(store)->nodes.trouble;
}

/* Guesses at their bound are no trouble, so it is not reported as one to watch. */
static struct store_report report(struct store *store)
{
    return (struct store_report){.usage = table_usage(redis_of(store)->known.confirmed)};
}

static void stop(struct task *task)
{
    event_base_loopbreak(CONTAINER_OF(task, struct redis_store, stop_task)->context.loop.base);
}

static bool destroy(struct store *store)
{
    struct redis_store *redis = redis_of(store);
    struct loop *loop = &redis->context.loop;
    if (loop->has_thread)
        loop_post(loop, &redis->stop_task);
    loop_join(loop);
    pool_destroy(redis->context.resolvers);
    nodes_finish(&redis->nodes);
    queue_finish(&redis->queue);
    loop_finish(loop);
    swept_table_finish(&redis->confirmed);
    swept_table_finish(&redis->local);
    free(redis);
    return true;
}

/* A quarter of the memory is kept for deciding alone. */
static bool init_known(struct redis_store *redis)
{
    size_t megabytes = redis->context.options.max_megabytes;
    redis->confirmed_options = redis->local_options = redis->context.options;
    redis->confirmed_options.max_megabytes = megabytes - megabytes / 4;
    redis->local_options.max_megabytes = MAX(megabytes / 4, 1);
    const _Atomic int64_t *offset_us = &redis->context.clock_offset_us;
    if (!swept_table_init(&redis->confirmed, &redis->confirmed_options) ||
        !swept_table_init(&redis->local, &redis->local_options) ||
        !swept_table_start(&redis->confirmed, offset_us) ||
        !swept_table_start(&redis->local, offset_us))
        return false;
    redis->known = (struct known){redis->confirmed.table, redis->local.table,
                                  redis->local_options.max_megabytes << 20,
                                  PTHREAD_MUTEX_INITIALIZER, .trouble = &redis->nodes.trouble};
    return true;
}

static bool start(struct redis_store *redis)
{
    struct redis_context *context = &redis->context;
    context->resolvers = pool_create(
        &(struct pool_options){"resolver", .threads = RESOLVERS, .max_waiting = MAX_WAITING_NAMES});
    return context->resolvers && init_known(redis) && loop_init(&context->loop, TIMERS_PRECISE) &&
           nodes_init(&redis->nodes, context) &&
           queue_init(&redis->queue, &redis->nodes, &redis->known) &&
           loop_start_thread(&context->loop, "redis");
}

struct store *redis_store_create(const struct redis_options *redis_options,
                                 const struct store_options *options, struct error *error)
{
    struct redis_store *redis = calloc(1, sizeof(*redis));
    if (redis) {
        redis->store = (struct store){NULL,    submit, start_scan, persist,
                                      trouble, report, destroy,    decide_alone};
        redis->context.redis = *redis_options;
        redis->context.options = *options;
        redis->context.writer = randombytes_random() & WRITER_BITS;
        redis->stop_task.run = stop;
        if (start(redis))
            return &redis->store;
        destroy(&redis->store);
    }
    *error = error_no_memory;
    return NULL;
}
