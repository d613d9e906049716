#include "store/memory.h"

#include "base/pool.h"
#include "store/saver.h"
#include "store/swept_table.h"

#include <stdlib.h>

#define MAX_WAITING_SCANS 256

struct memory_store {
    struct store store;
    struct store_options options;
    struct swept_table swept;
    struct saver *saver;
    struct pool *scanner;
};

static struct memory_store *memory_of(struct store *store)
{
    return CONTAINER_OF(store, struct memory_store, store);
}

static void apply(void *table, struct store_request *request)
{
    request->status = rl_table_apply(table, request->steps, request->count, &request->time);
}

static bool submit(struct store *store, struct store_submission *submission)
{
    struct rl_table *table = memory_of(store)->swept.table;
    store_visit_prefetched(table, submission->requests, apply, table);
    return true;
}

static bool visit_in_space(void *context, const struct rl_key *key, const struct rl_bucket *bucket)
{
    const struct store_scan *scan = context;
    return (!scan->space || rl_space_equal(scan->space, key->space)) &&
           scan->visitor(scan->context, key, bucket);
}

static void run_scan(struct task *task)
{
    struct store_scan *scan = CONTAINER_OF(task, struct store_scan, job.task);
    scan->forgotten = rl_table_visit(memory_of(scan->job.store)->swept.table, visit_in_space, scan);
    wake(scan->job.waker);
}

static bool start_scan(struct store *store, struct store_scan *scan)
{
    scan->job.store = store;
    scan->job.task.run = run_scan;
    if (pool_submit(memory_of(store)->scanner, &scan->job.task))
        return false;
    scan->job.fault = FAULT_TOO_MANY_SCANS;
    return true;
}

static bool persist(struct store *store, struct store_job *job)
{
    struct saver *saver = memory_of(store)->saver;
    if (saver)
        saver_save_for(saver, job);
    return !saver;
}

static const char *trouble(struct store *store)
{
    (void)store;
    return NULL;
}

static struct store_report report(struct store *store)
{
    struct memory_store *memory = memory_of(store);
    struct store_report figures = {
        .usage = rl_table_usage(memory->swept.table),
        .max_bytes = memory->options.max_megabytes << 20,
    };
    if (memory->saver)
        saver_report(memory->saver, &figures);
    return figures;
}

static bool destroy(struct store *store)
{
    struct memory_store *memory = memory_of(store);
    pool_destroy(memory->scanner);
    bool saved = saver_destroy(memory->saver);
    swept_table_finish(&memory->swept);
    free(memory);
    return saved;
}

static bool start(struct memory_store *memory, struct error *error)
{
    const struct store_options *options = &memory->options;
    if (!swept_table_init(&memory->swept, options))
        return FAIL_NO_MEMORY(error);
    if (options->state_dir && !(memory->saver = saver_create(memory->swept.table, options, error)))
        return false;
    memory->scanner = pool_create(
        &(struct pool_options){"scanner", .threads = 1, .max_waiting = MAX_WAITING_SCANS});
    return memory->scanner || FAIL_NO_MEMORY(error);
}

struct store *memory_store_create(const struct store_options *options, struct error *error)
{
    struct memory_store *memory = malloc(sizeof(*memory));
    if (!memory) {
        *error = error_no_memory;
        return NULL;
    }
    *memory = (struct memory_store){
        .store = {true, submit, start_scan, persist, trouble, report, destroy},
        .options = *options,
    };
    if (start(memory, error))
        return &memory->store;
    destroy(&memory->store);
    return NULL;
}
