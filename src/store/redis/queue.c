#include "store/redis/queue.h"

#include "store/redis/round.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

#define MAX_QUEUED_STEPS 65536

#define FAULT_QUEUE_FULL "too many requests are waiting for Redis"

static struct redis_context *context_of(const struct queue *queue)
{
    return queue->guesses.context;
}

/* Submissions. */

static void answer(struct queue *queue, struct pending *pending)
{
    assert(pending->submission);
    wake(pending->submission->job.waker);
    pending->submission = NULL;
    TAILQ_REMOVE(&queue->awaited, pending, link);
}

/* Their requests have had the fault for this since they came. */
static void expire_awaited(struct queue *queue, int64_t now_us)
{
    struct pending *oldest;
    while ((oldest = TAILQ_FIRST(&queue->awaited)) && oldest->deadline_us <= now_us) {
        count_many(context_of(queue)->options.counters, COUNT_STORE_TIMEOUTS, oldest->open_entries);
        answer(queue, oldest);
    }
    if (oldest && !evtimer_pending(queue->deadline, NULL)) {
        struct timeval delay = timeval_of(oldest->deadline_us - now_us);
        evtimer_add(queue->deadline, &delay);
    }
}

static void retire(struct queue *queue, struct entry *entry)
{
    struct pending *pending = entry->pending;
    if (entry_is_awaited(entry))
        entry->request->fault = entry->fault;
    for (size_t i = 0; i < entry->guess_count; i++)
        guess_release(entry->guesses[i]);
    if (--pending->open_entries > 0)
        return;
    if (pending->submission)
        answer(queue, pending);
    queue->step_count -= pending->step_count;
    free(pending);
}

static void retire_all(struct queue *queue, struct entries *entries)
{
    for (struct entry *entry; (entry = STAILQ_FIRST(entries));) {
        STAILQ_REMOVE_HEAD(entries, link);
        retire(queue, entry);
    }
}

static size_t give_fault(struct store_submission *submission, const char *fault)
{
    size_t step_count = 0;
    for (struct store_request *request = submission->requests; request; request = request->next) {
        request->fault = fault;
        step_count += transaction_key_count(&request->transaction);
    }
    return step_count;
}

bool queue_reserve(struct queue *queue, struct store_submission *submission)
{
    bool has_room = queue->step_count < MAX_QUEUED_STEPS;
    size_t step_count = give_fault(submission, has_room ? FAULT_SILENT : FAULT_QUEUE_FULL);
    if (has_room)
        queue->step_count += step_count;
    else
        count_one(context_of(queue)->options.counters, COUNT_STORE_QUEUE_REFUSALS);
    return has_room;
}

static void enter(struct queue *queue, struct entry *entry)
{
    const struct transaction *transaction = &entry->request->transaction;
    for (; entry->guess_count < transaction_key_count(transaction); entry->guess_count++) {
        entry->guesses[entry->guess_count] =
            guesses_hold(&queue->guesses, transaction_key(transaction, entry->guess_count),
                         entry->guess_count >= transaction->count,
                         entry->arrived_us + context_of(queue)->clock_offset_us);
        if (!entry->guesses[entry->guess_count]) {
            entry->fault = FAULT_NO_MEMORY;
            STAILQ_INSERT_TAIL(&queue->round.retired, entry, link);
            return;
        }
    }
    STAILQ_INSERT_TAIL(&queue->waiting, entry, link);
}

void queue_admit(struct queue *queue, struct store_submission *submission)
{
    struct pending made = {
        .submission = submission,
        .deadline_us =
            submission->requests->transaction.moment.now_us + context_of(queue)->redis.timeout_us,
    };
    for (struct store_request *request = submission->requests; request; request = request->next) {
        made.open_entries++;
        made.step_count += transaction_key_count(&request->transaction);
    }
    /* Its entries lie behind it, and their guesses behind those. */
    struct pending *pending = malloc(sizeof(made) + made.open_entries * sizeof(struct entry) +
                                     made.step_count * sizeof(struct guess *));
    if (!pending) {
        queue->step_count -= give_fault(submission, FAULT_NO_MEMORY);
        wake(submission->job.waker);
        return;
    }
    *pending = made;
    TAILQ_INSERT_TAIL(&queue->awaited, pending, link);

    struct entry *entry = (struct entry *)(pending + 1);
    struct guess **guesses = (struct guess **)(entry + made.open_entries);
    for (struct store_request *request = submission->requests; request; request = request->next) {
        *entry = (struct entry){.pending = pending,
                                .request = request,
                                .arrived_us = request->transaction.moment.now_us,
                                .guesses = guesses};
        enter(queue, entry++);
        guesses += transaction_key_count(&request->transaction);
    }
    event_active(queue->dispatch, 0, 0);
}

/* Cohorts. */

static void destroy_cohort(struct cohort *cohort)
{
    event_del(&cohort->answered);
    cohort_disband(cohort, &cohort->queue->guesses);
    LIST_REMOVE(cohort, link);
    free(cohort);
}

/* Also ends a pause. */
static void on_answered(evutil_socket_t unused, short events, void *argument)
{
    (void)unused, (void)events;
    struct cohort *cohort = argument;
    struct queue *queue = cohort->queue;
    if (cohort->state == COHORT_SENT) {
        int64_t pause_us = round_end(cohort, &queue->round);
        struct timeval pause = timeval_of(pause_us);
        if (pause_us > 0 && evtimer_add(&cohort->answered, &pause) == 0)
            return;
    }

    if (cohort->state == COHORT_DUE) {
        LIST_REMOVE(cohort, link);
        LIST_INSERT_HEAD(&queue->due, cohort, link);
    } else {
        /* They came before all that waits for the same buckets. */
        STAILQ_CONCAT(&cohort->entries, &queue->waiting);
        STAILQ_CONCAT(&queue->waiting, &cohort->entries);
        destroy_cohort(cohort);
    }
    event_active(queue->dispatch, 0, 0);
}

static struct cohort *create_cohort(struct queue *queue)
{
    struct cohort *cohort = malloc(sizeof(*cohort));
    if (!cohort)
        return NULL;
    *cohort = (struct cohort){
        .entries = STAILQ_HEAD_INITIALIZER(cohort->entries),
        .deferred = STAILQ_HEAD_INITIALIZER(cohort->deferred),
        .guesses = STAILQ_HEAD_INITIALIZER(cohort->guesses),
        .queue = queue,
    };
    evtimer_assign(&cohort->answered, context_of(queue)->loop.base, on_answered, cohort);
    LIST_INSERT_HEAD(&queue->due, cohort, link);
    return cohort;
}

/* At most, since it may name one bucket twice. */
static size_t size_of_cohort_with(const struct entry *entry)
{
    size_t size = 0;
    for (size_t i = 0; i < entry->guess_count; i++) {
        const struct cohort *cohort = entry->guesses[i]->cohort;
        size_t first = 0;
        while (entry->guesses[first]->cohort != cohort)
            first++;
        size += !cohort ? 1 : first == i ? cohort->guess_count : 0;
    }
    return size;
}

static bool must_wait(const struct queue *queue, const struct entry *entry)
{
    for (size_t i = 0; i < entry->guess_count; i++) {
        const struct guess *guess = entry->guesses[i];
        if (guess->blocked_in_pass == queue->pass ||
            (guess->cohort && guess->cohort->state != COHORT_FORMING))
            return true;
    }
    return size_of_cohort_with(entry) > MAX_COMMIT_ITEMS;
}

/* Known in advance, so that it takes from none of its buckets and holds nobody up. */
static const char *foreseeable_fault(const struct queue *queue, const struct entry *entry)
{
    const char *fault = entry_is_awaited(entry) ? NULL : FAULT_SILENT;
    for (size_t i = 0; i < entry->guess_count && !fault; i++)
        fault = nodes_way(queue->nodes, guess_slot(entry->guesses[i], queue->nodes)).fault;
    return fault;
}

/* Unites the cohorts that the entry's buckets are in. */
static struct cohort *cohort_for(struct queue *queue, const struct entry *entry)
{
    struct cohort *united = NULL;
    for (size_t i = 0; i < entry->guess_count; i++) {
        struct cohort *cohort = entry->guesses[i]->cohort;
        if (united && cohort && cohort != united) {
            struct cohort *smaller = cohort->guess_count < united->guess_count ? cohort : united;
            united = smaller == cohort ? united : cohort;
            cohort_absorb(united, smaller);
            destroy_cohort(smaller);
        } else if (cohort) {
            united = cohort;
        }
    }
    return united ? united : create_cohort(queue);
}

static void place(struct queue *queue, struct entry *entry)
{
    entry->fault = foreseeable_fault(queue, entry);
    if (!entry->fault && must_wait(queue, entry)) {
        for (size_t i = 0; i < entry->guess_count; i++)
            entry->guesses[i]->blocked_in_pass = queue->pass;
        STAILQ_INSERT_TAIL(&queue->waiting, entry, link);
        return;
    }
    struct cohort *cohort = entry->fault ? NULL : cohort_for(queue, entry);
    if (cohort) {
        cohort_add(cohort, entry);
        return;
    }
    entry->fault = entry->fault ? entry->fault : FAULT_NO_MEMORY;
    STAILQ_INSERT_TAIL(&queue->round.retired, entry, link);
}

static void form_cohorts(struct queue *queue)
{
    struct entries entries = STAILQ_HEAD_INITIALIZER(entries);
    STAILQ_CONCAT(&entries, &queue->waiting);
    queue->pass++;
    for (struct entry *entry; (entry = STAILQ_FIRST(&entries));) {
        STAILQ_REMOVE_HEAD(&entries, link);
        place(queue, entry);
    }
}

/* Runs after all that the loop found to do, so that as much as possible shares a command. */
static void dispatch(evutil_socket_t unused, short events, void *argument)
{
    (void)unused, (void)events;
    struct queue *queue = argument;
    struct round *round = &queue->round;
    int64_t now_us = context_now_us(context_of(queue));
    round->clock_offset_us = context_of(queue)->clock_offset_us;
    round->now_us = now_us + round->clock_offset_us;
    /* First, so that a reply past its deadline grants nothing. */
    expire_awaited(queue, now_us);

    form_cohorts(queue);
    for (struct cohort *cohort; (cohort = LIST_FIRST(&queue->due));) {
        LIST_REMOVE(cohort, link); // NOLINT(*unix.Malloc): it cannot follow a removal from a LIST
        LIST_INSERT_HEAD(&queue->running, cohort, link);
        round_start(cohort, queue->nodes, round);
    }
    commits_send(queue->nodes, round->commits);
    round->commits = NULL;
    retire_all(queue, &round->retired);
}

bool queue_init(struct queue *queue, struct nodes *nodes, struct known *known)
{
    struct event_base *base = nodes->context->loop.base;
    queue->nodes = nodes;
    queue->round.timeout_us = nodes->context->redis.timeout_us;
    queue->round.writer = nodes->context->writer;
    queue->round.likely_limit = &queue->guesses.last_limit;
    queue->guesses.context = nodes->context;
    queue->guesses.known = known;
    TAILQ_INIT(&queue->awaited);
    STAILQ_INIT(&queue->waiting);
    STAILQ_INIT(&queue->round.retired);
    queue->dispatch = event_new(base, -1, 0, dispatch, queue);
    queue->deadline = evtimer_new(base, dispatch, queue);
    return queue->dispatch && queue->deadline;
}

static void drop_cohorts(struct queue *queue, struct cohort *cohort)
{
    for (struct cohort *next; cohort; cohort = next) {
        next = LIST_NEXT(cohort, link);
        retire_all(queue, &cohort->entries);
        retire_all(queue, &cohort->deferred);
        destroy_cohort(cohort);
    }
}

void queue_finish(struct queue *queue)
{
    if (!queue->nodes)
        return;
    drop_cohorts(queue, LIST_FIRST(&queue->running));
    drop_cohorts(queue, LIST_FIRST(&queue->due));
    retire_all(queue, &queue->waiting);
    retire_all(queue, &queue->round.retired);
    buffer_finish(&queue->guesses.name);
    if (queue->dispatch)
        event_free(queue->dispatch);
    if (queue->deadline)
        event_free(queue->deadline);
}
