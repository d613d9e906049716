#include "store/disk/saver.h"

#include "base/log.h"
#include "base/pool.h"
#include "core/ticker.h"
#include "store/disk/state_dir.h"

#include <stdlib.h>

/* With the save itself, this keeps what a crash can lose within 5 seconds. */
#define SAVE_INTERVAL_US (4 * RL_SECOND)

struct saver {
    struct table *table;
    struct state_dir directory;
    struct clock *clock;
    struct counters *counters;
    struct pool *pool;
    struct ticker *ticker;
    bool loaded;

    pthread_mutex_t mutex;
    struct task_queue waiting; /* of store jobs */
    struct task task;
    bool scheduled;

    uint64_t saved_changes;
    _Atomic int64_t saved_at_us;
    atomic_bool failing;
};

static struct snapshot_time time_now(const struct saver *saver)
{
    int64_t now_us = clock_now_us(saver->clock);
    return (struct snapshot_time){now_us, clock_skew_us(saver->clock, now_us)};
}

static bool save(struct saver *saver, bool even_if_unchanged)
{
    struct table_usage usage = table_usage(saver->table);
    if (usage.changes == saver->saved_changes && !even_if_unchanged && !saver->failing &&
        (usage.records == 0 || state_dir_has_file(&saver->directory)))
        return true;

    struct error error;
    struct snapshot_time time = time_now(saver);
    bool saved = state_dir_save(&saver->directory, saver->table, time, &error);
    count_one(saver->counters, saved ? COUNT_SAVES : COUNT_SAVE_FAILURES);
    if (saved) {
        saver->saved_changes = usage.changes;
        saver->saved_at_us = time.now_us;
    }
    if (saved && saver->failing)
        log_line(LOG_INFO, "saving works again");
    else if (!saved && !saver->failing)
        log_line(LOG_ERR, "%s; the last good file stays", error.message);
    saver->failing = !saved;
    return saved;
}

static void save_for_all(struct task *task)
{
    struct saver *saver = CONTAINER_OF(task, struct saver, task);
    struct task_queue served = STAILQ_HEAD_INITIALIZER(served);
    pthread_mutex_lock(&saver->mutex);
    STAILQ_CONCAT(&served, &saver->waiting);
    saver->scheduled = false;
    pthread_mutex_unlock(&saver->mutex);

    bool saved = save(saver, !STAILQ_EMPTY(&served));
    for (struct task *each; (each = STAILQ_FIRST(&served));) {
        STAILQ_REMOVE_HEAD(&served, link);
        struct store_job *job = CONTAINER_OF(each, struct store_job, task);
        if (!saved)
            job->fault = "the change is in force, but the state file could not be written";
        wake(job->waker);
    }
}

void saver_save_for(struct saver *saver, struct store_job *job)
{
    pthread_mutex_lock(&saver->mutex);
    if (job)
        STAILQ_INSERT_TAIL(&saver->waiting, &job->task, link);
    if (!saver->scheduled)
        saver->scheduled = pool_submit(saver->pool, &saver->task);
    pthread_mutex_unlock(&saver->mutex);
}

static void on_tick(void *saver)
{
    saver_save_for(saver, NULL);
}

static bool start(struct saver *saver, const struct store_options *options, struct error *error)
{
    if (!state_dir_open(&saver->directory, options->state_dir, error) ||
        !state_dir_load(&saver->directory, saver->table, &options->seed, time_now(saver),
                        saver->counters, error))
        return false;
    saver->saved_changes = table_usage(saver->table).changes;
    saver->saved_at_us = clock_now_us(saver->clock);
    saver->loaded = true;

    saver->pool = pool_create(&(struct pool_options){"saver", .threads = 1, .max_waiting = 1});
    saver->ticker = saver->pool ? ticker_create(SAVE_INTERVAL_US, on_tick, saver) : NULL;
    return saver->ticker || FAIL_NO_MEMORY(error);
}

struct saver *saver_create(struct table *table, const struct store_options *options,
                           struct error *error)
{
    struct saver *saver = malloc(sizeof(*saver));
    if (!saver) {
        *error = error_no_memory;
        return NULL;
    }
    *saver = (struct saver){
        .table = table,
        .clock = options->clock,
        .counters = options->counters,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .waiting = STAILQ_HEAD_INITIALIZER(saver->waiting),
        .task.run = save_for_all,
    };
    if (start(saver, options, error))
        return saver;
    saver_destroy(saver);
    return NULL;
}

bool saver_destroy(struct saver *saver)
{
    if (!saver)
        return true;
    ticker_destroy(saver->ticker);
    pool_destroy(saver->pool);
    bool saved = !saver->loaded || save(saver, false);
    state_dir_close(&saver->directory);
    free(saver);
    return saved;
}

void saver_report(const struct saver *saver, struct store_report *report)
{
    report->saved_at_us = saver->saved_at_us;
    report->save_failing = saver->failing;
}
