#include "store/redis/queue.h"

#include <stdlib.h>
#include <sys/param.h>

#define MAX_QUEUED_STEPS 65536

#define FAULT_QUEUE_FULL "too many requests are waiting for Redis"

static struct redis_context *context_of(const struct queue *queue)
{
    return queue->claims.context;
}

/* Tickets. */

static void answer(struct queue *queue, struct ticket *ticket)
{
    wake(
        ticket->submission->job.waker); // NOLINT(*NullDereference): only unanswered ones are listed
    ticket->submission = NULL;
    TAILQ_REMOVE(&queue->tickets, ticket, link);
}

/* Their requests have had the fault for this since they came. */
static void expire_tickets(struct queue *queue, int64_t now_us)
{
    struct ticket *oldest;
    while ((oldest = TAILQ_FIRST(&queue->tickets)) && oldest->deadline_us <= now_us) {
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
    struct ticket *ticket = entry->ticket;
    if (entry_is_awaited(entry))
        entry->request->fault = entry->fault;
    for (size_t i = 0; i < entry->claim_count; i++)
        claims_release(&queue->claims, entry->claims[i]);
    if (--ticket->open_entries > 0)
        return;
    if (ticket->submission)
        answer(queue, ticket);
    queue->step_count -= ticket->step_count;
    free(ticket);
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
        step_count += request->count;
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
    const struct store_request *request = entry->request;
    for (; entry->claim_count < request->count; entry->claim_count++) {
        entry->claims[entry->claim_count] = claims_hold(
            &queue->claims, &request->steps[entry->claim_count].key, request->time.now_us);
        if (!entry->claims[entry->claim_count]) {
            entry->fault = FAULT_NO_MEMORY;
            STAILQ_INSERT_TAIL(&queue->round.retired, entry, link);
            return;
        }
    }
    STAILQ_INSERT_TAIL(&queue->waiting, entry, link);
}

void queue_admit(struct queue *queue, struct store_submission *submission)
{
    struct ticket made = {
        .submission = submission,
        .deadline_us = submission->requests->time.now_us + context_of(queue)->redis.timeout_us,
    };
    for (struct store_request *request = submission->requests; request; request = request->next) {
        made.open_entries++;
        made.step_count += request->count;
    }
    /* Its entries lie behind it, and their claims behind those. */
    struct ticket *ticket = malloc(sizeof(made) + made.open_entries * sizeof(struct entry) +
                                   made.step_count * sizeof(struct claim *));
    if (!ticket) {
        queue->step_count -= give_fault(submission, FAULT_NO_MEMORY);
        wake(submission->job.waker);
        return;
    }
    *ticket = made;
    TAILQ_INSERT_TAIL(&queue->tickets, ticket, link);

    struct entry *entry = (struct entry *)(ticket + 1);
    struct claim **claims = (struct claim **)(entry + made.open_entries);
    for (struct store_request *request = submission->requests; request; request = request->next) {
        *entry = (struct entry){.ticket = ticket, .request = request, .claims = claims};
        enter(queue, entry++);
        claims += request->count;
    }
    event_active(queue->dispatch, 0, 0);
}

/* Groups. */

static void destroy_group(struct group *group)
{
    event_del(&group->answered);
    group_disband(group, &group->queue->claims);
    LIST_REMOVE(group, link);
    free(group);
}

/* Also ends a pause. */
static void on_answered(evutil_socket_t unused, short events, void *argument)
{
    (void)unused, (void)events;
    struct group *group = argument;
    struct queue *queue = group->queue;
    int64_t pause_us = 0;
    if (!group->is_pausing)
        group->verdict = group_judge(group, &queue->round, &pause_us);
    struct timeval pause = timeval_of(pause_us);
    group->is_pausing = pause_us > 0 && evtimer_add(&group->answered, &pause) == 0;
    if (group->is_pausing)
        return;

    if (group->verdict == GROUP_NEXT_ROUND) {
        LIST_REMOVE(group, link);
        LIST_INSERT_HEAD(&queue->due, group, link);
    } else {
        /* They came before all that waits for the same buckets. */
        STAILQ_CONCAT(&group->entries, &queue->waiting);
        STAILQ_CONCAT(&queue->waiting, &group->entries);
        destroy_group(group);
    }
    event_active(queue->dispatch, 0, 0);
}

static struct group *create_group(struct queue *queue)
{
    struct group *group = malloc(sizeof(*group));
    if (!group)
        return NULL;
    *group = (struct group){
        .entries = STAILQ_HEAD_INITIALIZER(group->entries),
        .claims = STAILQ_HEAD_INITIALIZER(group->claims),
        .queue = queue,
    };
    evtimer_assign(&group->answered, context_of(queue)->loop.base, on_answered, group);
    LIST_INSERT_HEAD(&queue->due, group, link);
    return group;
}

/* At most, since it may name one bucket twice. */
static size_t size_of_group_with(const struct entry *entry)
{
    size_t size = 0;
    for (size_t i = 0; i < entry->claim_count; i++) {
        const struct group *group = entry->claims[i]->group;
        size_t first = 0;
        while (entry->claims[first]->group != group)
            first++;
        size += !group ? 1 : first == i ? group->claim_count : 0;
    }
    return size;
}

static bool must_wait(const struct queue *queue, const struct entry *entry)
{
    for (size_t i = 0; i < entry->claim_count; i++) {
        const struct claim *claim = entry->claims[i];
        if (claim->blocked_in_pass == queue->pass || (claim->group && claim->group->has_started))
            return true;
    }
    return size_of_group_with(entry) > MAX_SWAP_ITEMS;
}

/* Known in advance, so that it takes from none of its buckets and holds nobody up. */
static const char *foreseeable_fault(const struct queue *queue, const struct entry *entry)
{
    const char *fault = entry_is_awaited(entry) ? NULL : FAULT_SILENT;
    for (size_t i = 0; i < entry->claim_count && !fault; i++)
        fault = nodes_route(queue->nodes, claim_slot(entry->claims[i], queue->nodes)).fault;
    return fault;
}

/* Unites the groups that the entry's buckets are in. */
static struct group *group_for(struct queue *queue, const struct entry *entry)
{
    struct group *united = NULL;
    for (size_t i = 0; i < entry->claim_count; i++) {
        struct group *group = entry->claims[i]->group;
        if (united && group && group != united) {
            struct group *smaller = group->claim_count < united->claim_count ? group : united;
            united = smaller == group ? united : group;
            group_absorb(united, smaller);
            destroy_group(smaller);
        } else if (group) {
            united = group;
        }
    }
    return united ? united : create_group(queue);
}

static void place(struct queue *queue, struct entry *entry)
{
    entry->fault = foreseeable_fault(queue, entry);
    if (!entry->fault && must_wait(queue, entry)) {
        for (size_t i = 0; i < entry->claim_count; i++)
            entry->claims[i]->blocked_in_pass = queue->pass;
        STAILQ_INSERT_TAIL(&queue->waiting, entry, link);
        return;
    }
    struct group *group = entry->fault ? NULL : group_for(queue, entry);
    if (group) {
        group_add(group, entry);
        return;
    }
    entry->fault = entry->fault ? entry->fault : FAULT_NO_MEMORY;
    STAILQ_INSERT_TAIL(&queue->round.retired, entry, link);
}

static void form_groups(struct queue *queue)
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
    round->now_us = context_now_us(context_of(queue));
    /* First, so that a reply past its deadline grants nothing. */
    expire_tickets(queue, round->now_us);

    form_groups(queue);
    for (struct group *group; (group = LIST_FIRST(&queue->due));) {
        LIST_REMOVE(group, link); // NOLINT(*unix.Malloc): it cannot follow a removal from a LIST
        LIST_INSERT_HEAD(&queue->running, group, link);
        group->has_started = true;
        group_start_round(group, queue->nodes, round);
    }
    swaps_send(queue->nodes, round->swaps);
    round->swaps = NULL;
    retire_all(queue, &round->retired);
}

bool queue_init(struct queue *queue, struct nodes *nodes, struct rl_table *guesses)
{
    struct event_base *base = nodes->context->loop.base;
    queue->nodes = nodes;
    queue->round.timeout_us = nodes->context->redis.timeout_us;
    queue->claims.context = nodes->context;
    queue->claims.guesses = guesses;
    TAILQ_INIT(&queue->tickets);
    STAILQ_INIT(&queue->waiting);
    STAILQ_INIT(&queue->round.retired);
    queue->dispatch = event_new(base, -1, 0, dispatch, queue);
    queue->deadline = evtimer_new(base, dispatch, queue);
    return queue->dispatch && queue->deadline;
}

static void drop_groups(struct queue *queue, struct group *group)
{
    for (struct group *next; group; group = next) {
        next = LIST_NEXT(group, link);
        retire_all(queue, &group->entries);
        destroy_group(group);
    }
}

void queue_finish(struct queue *queue)
{
    if (!queue->nodes)
        return;
    drop_groups(queue, LIST_FIRST(&queue->running));
    drop_groups(queue, LIST_FIRST(&queue->due));
    retire_all(queue, &queue->waiting);
    retire_all(queue, &queue->round.retired);
    buffer_finish(&queue->claims.name);
    if (queue->dispatch)
        event_free(queue->dispatch);
    if (queue->deadline)
        event_free(queue->deadline);
}
