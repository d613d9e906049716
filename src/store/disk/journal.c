#include "store/disk/journal.h"

#include "core/ticker.h"
#include "store/disk/journal_file.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#define POPULATE_STRIDE ((size_t)512 << 10)
/* A stride in less time than the first starts large pages, and in more than the second ends them.
 */
#define QUICK_STRIDE_US (RL_SECOND / 32)
#define SLOW_STRIDE_US (RL_SECOND / 2)

static_assert((size_t)MAX_KEYS * MAX_ENTRY_BYTES <= MAX_FRAME_CONTENT_BYTES,
              "a transaction fits a frame");

struct journal {
    int directory;
    const struct clock *clock;
    struct ticker *preparer;
    int64_t prepared_at_us;

    /* Taken in this order. A file is closed only under both of the first two. */
    pthread_mutex_t syncing;
    pthread_mutex_t preparing;
    pthread_mutex_t mutex; /* for all below; never held while waiting for the disk */

    struct journal_file *current; /* NULL while it is stopped */
    struct journal_file *spare;
    struct journal_file *ended; /* but not yet synced */
    int64_t next_number;
    uint64_t ended_bytes;
    uint64_t misses;
    int cause;
};

/* Under the mutex. */

static void end_current(struct journal *journal)
{
    if (!journal->current)
        return;
    journal->ended_bytes += MAX(journal->current->length, journal->current->populated_length);
    journal->current->next = journal->ended;
    journal->ended = journal->current;
    journal->current = NULL;
}

static void stop(struct journal *journal, int cause)
{
    end_current(journal);
    journal->cause = cause;
    journal->misses++;
}

static void take_spare(struct journal *journal)
{
    end_current(journal);
    journal->current = journal->spare;
    journal->spare = NULL;
    journal->next_number++;
    journal->cause = 0;
    ticker_hurry(journal->preparer);
}

static void append(struct journal *journal, struct text content)
{
    if (journal->current && !journal_file_has_room(journal->current, content)) {
        if (journal->spare)
            take_spare(journal);
        else
            stop(journal, journal->cause ? journal->cause : ETIMEDOUT);
    }
    struct journal_file *file = journal->current;
    if (!file) {
        journal->misses++;
        return;
    }
    size_t before = file->length;
    if (!journal_file_append(file, content))
        stop(journal, ENOSPC);
    else if ((before ^ file->length) >= POPULATE_STRIDE)
        ticker_hurry(journal->preparer);
}

static struct journal_status status_of(const struct journal *journal)
{
    const struct journal_file *file = journal->current;
    return (struct journal_status){
        .file = file ? file->number : journal->next_number,
        .bytes = journal->ended_bytes,
        .length = file ? file->length : 0,
        .misses = journal->misses,
        .cause = file ? 0 : journal->cause,
        .can_start = !file && journal->spare,
    };
}

/* Writing. */

__attribute__((flatten)) void journal_append(void *context, const struct change *changes,
                                             size_t count)
{
    struct journal *journal = context;
    char content[count * MAX_ENTRY_BYTES];
    char *end = content;
    for (size_t i = 0; i < count; i++)
        end = entry_write(end, changes[i].key, changes[i].record);
    pthread_mutex_lock(&journal->mutex);
    append(journal, text_between(content, end));
    pthread_mutex_unlock(&journal->mutex);
}

void journal_note(struct journal *journal, struct note note)
{
    char content[MAX_ENTRY_BYTES];
    char *end = note_write(content, note);
    pthread_mutex_lock(&journal->mutex);
    append(journal, text_between(content, end));
    pthread_mutex_unlock(&journal->mutex);
}

/* Files. */

/* Under `preparing`. Without a spare, `next_number` stands still. */
static void make_spare(struct journal *journal)
{
    pthread_mutex_lock(&journal->mutex);
    int64_t number = journal->spare ? 0 : journal->next_number;
    pthread_mutex_unlock(&journal->mutex);
    if (!number)
        return;
    struct journal_file *spare = journal_file_create(journal->directory, number);
    int cause = errno;
    pthread_mutex_lock(&journal->mutex);
    journal->spare = spare;
    journal->cause = spare ? journal->cause : cause;
    pthread_mutex_unlock(&journal->mutex);
}

static void prepare(void *context)
{
    struct journal *journal = context;
    pthread_mutex_lock(&journal->preparing);
    make_spare(journal);
    int64_t stride_us = clock_now_us(journal->clock) - journal->prepared_at_us;
    journal->prepared_at_us += stride_us;

    pthread_mutex_lock(&journal->mutex);
    if (stride_us > SLOW_STRIDE_US && journal->current && journal->spare &&
        journal->current->length < journal->current->large_pages_end)
        take_spare(journal);
    struct journal_file *file = journal->current;
    pthread_mutex_unlock(&journal->mutex);
    /* A quiet daemon is to dirty no pages but those that it writes. */
    if (file && file->length >= POPULATE_STRIDE && stride_us < SLOW_STRIDE_US)
        journal_file_populate(file, 2 * POPULATE_STRIDE, stride_us < QUICK_STRIDE_US);
    pthread_mutex_unlock(&journal->preparing);
}

static void close_all(struct journal_file *file)
{
    for (struct journal_file *next; file; file = next) {
        next = file->next;
        journal_file_close(file);
    }
}

void journal_sync(struct journal *journal)
{
    pthread_mutex_lock(&journal->syncing);
    pthread_mutex_lock(&journal->mutex);
    struct journal_file *current = journal->current;
    struct journal_file *ended = journal->ended;
    journal->ended = NULL;
    pthread_mutex_unlock(&journal->mutex);

    int cause = 0;
    for (struct journal_file *file = ended; file; file = file->next)
        cause = journal_file_sync(file, journal->directory) ? cause : errno;
    if (current && !journal_file_sync(current, journal->directory))
        cause = errno;
    if (current && journal_file_is_removed(current))
        cause = ENOENT;
    if (cause)
        journal_stop(journal, cause);

    if (ended) {
        /* Whoever was populating one of them has done so by then. */
        pthread_mutex_lock(&journal->preparing);
        pthread_mutex_unlock(&journal->preparing);
        close_all(ended);
    }
    pthread_mutex_unlock(&journal->syncing);
}

/* Starting and stopping. */

struct journal_status journal_start(struct journal *journal)
{
    pthread_mutex_lock(&journal->preparing);
    pthread_mutex_lock(&journal->mutex);
    struct journal_file *unused = journal->current ? NULL : journal->spare;
    journal->spare = unused ? NULL : journal->spare;
    pthread_mutex_unlock(&journal->mutex);
    /* What stopped the journal may have been the end of that one too. */
    journal_file_close(unused);
    make_spare(journal);

    pthread_mutex_lock(&journal->mutex);
    if (!journal->current && journal->spare)
        take_spare(journal);
    struct journal_status status = status_of(journal);
    pthread_mutex_unlock(&journal->mutex);
    make_spare(journal);
    pthread_mutex_unlock(&journal->preparing);
    return status;
}

void journal_stop(struct journal *journal, int cause)
{
    pthread_mutex_lock(&journal->mutex);
    stop(journal, cause);
    pthread_mutex_unlock(&journal->mutex);
}

struct journal_status journal_status(struct journal *journal)
{
    pthread_mutex_lock(&journal->mutex);
    struct journal_status status = status_of(journal);
    pthread_mutex_unlock(&journal->mutex);
    return status;
}

struct journal *journal_create(int directory, int64_t first_number, const struct clock *clock)
{
    struct journal *journal = malloc(sizeof(*journal));
    if (!journal)
        return NULL;
    *journal = (struct journal){
        .directory = directory,
        .clock = clock,
        .syncing = PTHREAD_MUTEX_INITIALIZER,
        .preparing = PTHREAD_MUTEX_INITIALIZER,
        .mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
        .next_number = first_number,
        .cause = EAGAIN,
    };
    journal->preparer = ticker_create(RL_SECOND, prepare, journal);
    if (journal->preparer)
        return journal;
    free(journal);
    return NULL;
}

void journal_destroy(struct journal *journal)
{
    if (!journal)
        return;
    ticker_destroy(journal->preparer);
    end_current(journal);
    close_all(journal->ended);
    journal_file_close(journal->spare);
    free(journal);
}
