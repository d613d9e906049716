#include "store/disk/saver.h"

#include "base/log.h"
#include "core/ticker.h"
#include "store/disk/journal.h"
#include "store/disk/journal_file.h"
#include "store/disk/state_dir.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

/* With the sync itself, this keeps what a power cut can lose within a second. */
#define SYNC_INTERVAL_US (RL_SECOND / 2)
#define SLOW_SYNC_US (2 * RL_SECOND)
#define CHECKPOINT_INTERVAL_US (RL_SECOND / 10) /* between looks at whether one is due */
#define RETRY_PAUSE_FACTOR 10                   /* of the time that the failed checkpoint took */
#define SPARE_BYTES                                                                                \
    ((size_t)40 << 20) /* a checkpoint keeps the journal's file that is being written */

/* A thread, and the store jobs that wait for its next round. */
struct chore {
    struct ticker *ticker;
    struct task_queue waiting;
};

struct saver {
    struct table *table;
    struct clock *clock;
    struct counters *counters;
    struct state_dir directory;
    struct journal *journal;

    pthread_mutex_t mutex; /* for both queues */
    struct chore syncs;
    struct chore checkpoints;

    /* The syncing thread's. */
    uint64_t noted_bytes;
    int64_t noted_skew_us;
    _Atomic int64_t synced_at_us; /* when its last round began */

    /* The checkpointing thread's, of the last one that worked. */
    uint64_t covered_bytes;
    _Atomic uint64_t covered_misses;
    size_t covered_records;
    int64_t retry_at_us;
    atomic_bool has_failed;

    _Atomic int64_t saved_at_us; /* all from before then is on disk */
    atomic_bool was_failing;
};

static struct note note_now(const struct saver *saver)
{
    int64_t now_us = clock_now_us(saver->clock);
    return (struct note){now_us, MAX(now_us + clock_skew_us(saver->clock, now_us), 0)};
}

static bool has_missed_changes(const struct saver *saver, struct journal_status status)
{
    return status.misses != saver->covered_misses;
}

/* Health. */

/* NULL if all is well. */
static const char *trouble(struct saver *saver)
{
    struct journal_status status = journal_status(saver->journal);
    if (status.cause == ETIMEDOUT ||
        clock_now_us(saver->clock) - saver->synced_at_us > SLOW_SYNC_US)
        return "the disk is too slow";
    if (status.cause)
        return status.cause == ENOSPC ? "the disk is full, or failing" : strerror(status.cause);
    if (has_missed_changes(saver, status) || saver->has_failed)
        return "a checkpoint is overdue";
    return NULL;
}

static void log_health(struct saver *saver)
{
    const char *problem = trouble(saver);
    if (atomic_exchange(&saver->was_failing, problem != NULL) == (problem != NULL))
        return;
    if (problem)
        log_line(LOG_ERR, "changes may not be reaching %s: %s; checks go on", saver->directory.path,
                 problem);
    else
        log_line(LOG_INFO, "saving works again");
}

void saver_report(struct saver *saver, struct store_report *report)
{
    report->saved_at_us = saver->saved_at_us;
    report->save_failing = trouble(saver) != NULL;
}

/* Those who wait. */

static void add_waiting(struct saver *saver, struct chore *chore, struct task_queue *jobs)
{
    pthread_mutex_lock(&saver->mutex);
    STAILQ_CONCAT(&chore->waiting, jobs);
    pthread_mutex_unlock(&saver->mutex);
    ticker_hurry(chore->ticker);
}

static void take_waiting(struct saver *saver, struct chore *chore, struct task_queue *jobs)
{
    STAILQ_INIT(jobs);
    pthread_mutex_lock(&saver->mutex);
    STAILQ_CONCAT(jobs, &chore->waiting);
    pthread_mutex_unlock(&saver->mutex);
}

static void wake_all(struct task_queue *jobs, bool is_saved)
{
    for (struct task *task; (task = STAILQ_FIRST(jobs));) {
        STAILQ_REMOVE_HEAD(jobs, link);
        struct store_job *job = CONTAINER_OF(task, struct store_job, task);
        if (!is_saved)
            job->fault = "the change is in force, but could not be written to the state directory";
        wake(job->waker);
    }
}

void saver_save_for(struct saver *saver, struct store_job *job)
{
    struct task_queue jobs = STAILQ_HEAD_INITIALIZER(jobs);
    STAILQ_INSERT_TAIL(&jobs, &job->task, link);
    add_waiting(saver, &saver->syncs, &jobs);
}

void saver_forget(struct saver *saver, const struct key *key)
{
    journal_append(saver->journal, &(struct change){key, NULL}, 1);
}

/* Syncing. */

/* The next daemon needs the clocks as they last were, so a step counts as a change. */
static void note_clocks(struct saver *saver, struct note note)
{
    struct journal_status status = journal_status(saver->journal);
    if (status.bytes + status.length == saver->noted_bytes &&
        note.wall_us - note.now_us == saver->noted_skew_us)
        return;
    journal_note(saver->journal, note);
    status = journal_status(saver->journal);
    saver->noted_bytes = status.bytes + status.length;
    saver->noted_skew_us = note.wall_us - note.now_us;
}

/* Returns whether all that came before is on disk. */
static bool sync_journal(struct saver *saver)
{
    struct note note = note_now(saver);
    note_clocks(saver, note);
    journal_sync(saver->journal);
    saver->synced_at_us = note.now_us;
    if (has_missed_changes(saver, journal_status(saver->journal)))
        return false;
    saver->saved_at_us = note.now_us;
    return true;
}

static void run_sync(void *context)
{
    struct saver *saver = context;
    struct task_queue jobs;
    take_waiting(saver, &saver->syncs, &jobs);
    if (sync_journal(saver))
        wake_all(&jobs, true);
    else if (!STAILQ_EMPTY(&jobs))
        add_waiting(saver, &saver->checkpoints, &jobs);
    log_health(saver);
}

/* Checkpoints. */

/* The table changes meanwhile, but the journal from `status` on has all of those changes. It must
 * be on disk first, or a power cut could leave half a transaction. */
static bool write_checkpoint(struct saver *saver, struct journal_status status, struct error *error)
{
    struct note note = note_now(saver);
    note.first_journal = status.file;
    size_t records = table_usage(saver->table).records;
    if (!state_dir_write(&saver->directory, saver->table, note, error))
        return false;
    journal_sync(saver->journal);
    struct journal_status after = journal_status(saver->journal);
    if (!state_dir_commit(&saver->directory, status.file, error))
        return false;
    saver->covered_bytes = status.bytes;
    saver->covered_misses = status.misses;
    saver->covered_records = records;
    saver->directory.is_untidy = false;
    /* If the journal has stopped meanwhile, its older records may yet be laid over the new file. */
    return status.cause || after.misses == status.misses ||
           FAIL(error, "the journal stopped during a checkpoint: %s", strerror(after.cause));
}

static bool checkpoint(struct saver *saver, struct journal_status (*get_status)(struct journal *))
{
    struct error error;
    int64_t began_us = clock_now_us(saver->clock);
    bool is_saved = state_dir_reopen(&saver->directory, &error) &&
                    write_checkpoint(saver, get_status(saver->journal), &error);
    count_one(saver->counters, is_saved ? COUNT_SAVES : COUNT_SAVE_FAILURES);
    if (!is_saved && !saver->has_failed)
        log_line(LOG_ERR, "%s; what is on disk stays", error.message);
    saver->has_failed = !is_saved;

    int64_t took_us = clock_now_us(saver->clock) - began_us;
    bool is_well = is_saved && !journal_status(saver->journal).cause;
    saver->retry_at_us = is_well ? 0 : began_us + RL_SECOND + RETRY_PAUSE_FACTOR * took_us;
    return is_saved;
}

/* At twice what a checkpoint would take, so that it never writes more than the journal did. */
static bool has_outgrown_table(struct saver *saver, struct journal_status status)
{
    size_t state_bytes = saver->directory.state_bytes;
    uint64_t bytes = state_bytes + status.bytes + status.length - saver->covered_bytes;
    if (bytes <= SPARE_BYTES)
        return false;
    double left =
        (double)table_usage(saver->table).records / (double)MAX(saver->covered_records, 1);
    return (double)(bytes - SPARE_BYTES) > 2 * (double)state_bytes * MIN(left, 1);
}

static void notice_removals(struct saver *saver)
{
    if (!state_dir_is_at_its_path(&saver->directory))
        journal_stop(saver->journal, ENOENT);
    if (!state_dir_has_all_files(&saver->directory, journal_status(saver->journal).file)) {
        saver->directory.is_untidy = true;
        journal_sync(saver->journal); /* which finds out whether its file has gone too */
    }
}

static void run_checkpoint(void *context)
{
    struct saver *saver = context;
    struct task_queue jobs;
    take_waiting(saver, &saver->checkpoints, &jobs);
    notice_removals(saver);
    log_health(saver);

    struct journal_status status = journal_status(saver->journal);
    bool is_due = has_missed_changes(saver, status) || status.can_start || saver->has_failed ||
                  saver->directory.is_untidy || has_outgrown_table(saver, status);
    if (!STAILQ_EMPTY(&jobs) || (is_due && clock_now_us(saver->clock) >= saver->retry_at_us))
        wake_all(&jobs, checkpoint(saver, journal_start));
}

/* Starting and stopping. */

static bool load(struct saver *saver, const struct store_options *options, struct error *error)
{
    struct recovery recovery = {saver->table, options->seed};
    if (!state_dir_open(&saver->directory, options->state_dir, error) ||
        !state_dir_load(&saver->directory, &recovery, saver->counters, error))
        return false;
    struct note note = note_now(saver);
    if (recovery.latest.now_us > 0)
        clock_shift(saver->clock, recovery_now_us(&recovery, note.wall_us) - note.now_us);

    struct table_usage usage = table_usage(saver->table);
    saver->covered_records = usage.records;
    if (usage.records > 0)
        log_line(LOG_INFO, "loaded %zu buckets from %s", usage.records - usage.ids,
                 options->state_dir);
    if (usage.bytes > options->max_megabytes << 20)
        log_line(LOG_WARNING,
                 "they take %zu MiB, more than max_memory_mb: their policies get no new users "
                 "until enough of them are full again",
                 usage.bytes >> 20);

    saver->journal =
        journal_create(saver->directory.descriptor, saver->directory.next_journal, saver->clock);
    if (!saver->journal)
        return FAIL_NO_MEMORY(error);
    /* Journals are read only after a state file of this version. */
    if (recovery.is_version_1 || saver->directory.state_bytes == 0) {
        journal_stop(saver->journal, EAGAIN);
        checkpoint(saver, journal_start);
    }

    struct journal_status status = journal_start(saver->journal);
    saver->noted_bytes = status.bytes + status.length;
    saver->noted_skew_us = recovery.latest.wall_us - recovery.latest.now_us;
    saver->synced_at_us = saver->saved_at_us = clock_now_us(saver->clock);
    return true;
}

static void free_saver(struct saver *saver)
{
    journal_destroy(saver->journal);
    state_dir_close(&saver->directory);
    free(saver);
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
        .syncs.waiting = STAILQ_HEAD_INITIALIZER(saver->syncs.waiting),
        .checkpoints.waiting = STAILQ_HEAD_INITIALIZER(saver->checkpoints.waiting),
    };
    if (load(saver, options, error)) {
        table_observe(table, journal_append, saver->journal);
        saver->checkpoints.ticker = ticker_create(CHECKPOINT_INTERVAL_US, run_checkpoint, saver);
        if (saver->checkpoints.ticker)
            saver->syncs.ticker = ticker_create(SYNC_INTERVAL_US, run_sync, saver);
        if (saver->syncs.ticker)
            return saver;
        ticker_destroy(saver->checkpoints.ticker);
        *error = error_no_memory;
    }
    free_saver(saver);
    return NULL;
}

static struct journal_status stop_for_good(struct journal *journal)
{
    journal_stop(journal, ESHUTDOWN);
    return journal_status(journal);
}

bool saver_destroy(struct saver *saver)
{
    if (!saver)
        return true;
    ticker_destroy(saver->syncs.ticker);
    ticker_destroy(saver->checkpoints.ticker);
    notice_removals(saver);
    bool is_synced = sync_journal(saver);

    struct journal_status status = journal_status(saver->journal);
    bool has_journal = saver->directory.is_untidy || status.bytes > saver->covered_bytes ||
                       status.length > strlen(JOURNAL_MAGIC);
    bool is_in_state_file = (is_synced && !has_journal) || checkpoint(saver, stop_for_good);
    journal_destroy(saver->journal);
    saver->journal = NULL;
    if (is_in_state_file)
        state_dir_remove_journals(&saver->directory, INT64_MAX);
    free_saver(saver);
    return is_synced || is_in_state_file;
}
