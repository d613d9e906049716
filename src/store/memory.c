#include "store/memory.h"

#include "base/pool.h"
#include "store/disk/saver.h"
#include "store/swept_table.h"

#include <stdlib.h>

#define MAX_WAITING_SCANS 256
#define PREFETCH_KEYS 32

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

/* Returns the first request that it did not reach. */
static struct store_request *prefetch(struct table *table, struct store_request *request)
{
    uint64_t hashes[PREFETCH_KEYS];
    uint64_t long_ones = 0;
    size_t count = 0;
    for (; request && count + transaction_key_count(&request->transaction) <= PREFETCH_KEYS;
         request = request->next) {
        const struct transaction *transaction = &request->transaction;
        for (size_t i = 0; i < transaction->count; i++) {
            const struct kind *kind = transaction->steps[i].limit->kind;
            long_ones |= (uint64_t)(kind && kind->grows) << count;
            hashes[count++] = transaction->steps[i].key.hash;
            if (transaction->id_keys)
                hashes[count++] = transaction->id_keys[i].hash;
        }
    }
    if (count > 1)
        table_prefetch(table, hashes, count, long_ones);
    return request;
}

static bool submit(struct store *store, struct store_submission *submission)
{
    for (struct store_request *request = submission->requests; request;) {
        const struct store_request *end = prefetch(store->table, request);
        for (; request && request != end; request = request->next)
            request->failure = table_apply(store->table, &request->transaction);
    }
    return true;
}

static bool visit_and_journal(void *context, const struct key *key, const struct record *record)
{
    const struct store_scan *scan = context;
    struct saver *saver = memory_of(scan->job.store)->saver;
    if (!store_scan_forgets(context, key, record))
        return false;
    if (saver)
        saver_forget(saver, key);
    return true;
}

static void run_scan(struct task *task)
{
    struct store_scan *scan = CONTAINER_OF(task, struct store_scan, job.task);
    scan->forgotten = table_visit(scan->job.store->table, visit_and_journal, scan);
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
        .usage = table_usage(memory->swept.table),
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
    memory->store.table = memory->swept.table;
    if (options->state_dir && !(memory->saver = saver_create(memory->swept.table, options, error)))
        return false;
    memory->scanner = pool_create(
        &(struct pool_options){"scanner", .threads = 1, .max_waiting = MAX_WAITING_SCANS});
    return (memory->scanner && swept_table_start(&memory->swept, NULL)) || FAIL_NO_MEMORY(error);
}

struct store *memory_store_create(const struct store_options *options, struct error *error)
{
    struct memory_store *memory = malloc(sizeof(*memory));
    if (!memory) {
        *error = error_no_memory;
        return NULL;
    }
    *memory = (struct memory_store){
        .store = {NULL, submit, start_scan, persist, trouble, report, destroy},
        .options = *options,
    };
    if (start(memory, error))
        return &memory->store;
    destroy(&memory->store);
    return NULL;
}
