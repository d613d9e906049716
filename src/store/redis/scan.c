#include "store/redis/scan.h"

#include "base/arena.h"
#include "store/redis/commit.h"

#include <stdlib.h>
#include <sys/param.h>

#define PAGE_KEYS "256"
#define MAX_SCANS 64
#define MAX_ROUNDS 1000 /* on one page */

/* A key's value is read by a commit that guesses there is none. */
struct candidate {
    struct commit commit;
    struct commit_item item;
    bool counts; /* as a bucket forgotten, once it is deleted */
    struct candidate *next;
};

struct scan {
    struct nodes *nodes;
    struct store_scan *job;
    struct buffer pattern;
    struct event wakeup;

    bool is_covered[REDIS_SLOTS];
    uint16_t slot; /* the first one of the primary being read */
    const struct link *primary;
    char cursor[24];
    struct link_call call;

    struct arena page;
    struct candidate *candidates; /* of the page */
    struct commit *open;          /* what the page's next round sends */
    size_t unanswered;
    unsigned rounds;
    int64_t pause_us;
};

static void on_committed(struct commit *commit)
{
    struct candidate *candidate = CONTAINER_OF(commit, struct candidate, commit);
    struct scan *scan = commit->owner;
    struct store_scan *job = scan->job;
    struct record record;
    bool is_open = commit->outcome == COMMIT_PUT_OFF;
    if (commit->outcome == COMMIT_CONFLICTED)
        is_open = redis_value_read(&candidate->item.held, &record, NULL) == VALUE_BUCKET &&
                  job->visitor(job->context, NULL, &record);
    else if (commit->outcome == COMMIT_FAILED)
        job->job.fault = commit->fault;
    else if (commit->outcome == COMMIT_APPLIED)
        job->forgotten += candidate->counts;

    if (is_open && commit->outcome == COMMIT_CONFLICTED)
        candidate->counts = !(record.flags & RECORD_IS_ID);
    if (is_open) {
        commit->next_commit = scan->open;
        scan->open = commit;
        scan->pause_us = MAX(scan->pause_us, commit->pause_us);
    }
    struct timeval pause = timeval_of(scan->pause_us);
    if (--scan->unanswered == 0)
        evtimer_add(&scan->wakeup, &pause);
}

static bool add_candidate(struct scan *scan, struct text key)
{
    struct candidate *candidate = arena_allocate(&scan->page, sizeof(*candidate));
    key.bytes = arena_copy(&scan->page, key);
    if (!candidate || !key.bytes)
        return false;
    uint16_t slot = nodes_are_cluster(scan->nodes) ? redis_key_slot(key) : 0;
    *candidate = (struct candidate){
        .commit = {scan->open, &candidate->item, 1, slot, .is_patient = true, .owner = scan,
                   .done = on_committed},
        .item.key = key,
        .next = scan->candidates,
    };
    scan->candidates = candidate;
    scan->open = &candidate->commit;
    return true;
}

static void clear_page(struct scan *scan)
{
    for (; scan->candidates; scan->candidates = scan->candidates->next)
        buffer_finish(&scan->candidates->item.held);
    arena_reset(&scan->page);
}

static void move_to_next_primary(struct scan *scan)
{
    const struct nodes *nodes = scan->nodes;
    for (size_t slot = 0; slot < nodes->slot_count; slot++)
        scan->is_covered[slot] |= nodes->owners[slot] == scan->primary;
    while (scan->slot < nodes->slot_count && scan->is_covered[scan->slot])
        scan->slot++;
}

/* The reply is [cursor, [key...]]. */
static void on_page(struct link_call *call, const redisReply *reply)
{
    struct scan *scan = CONTAINER_OF(call, struct scan, call);
    const char **fault = &scan->job->job.fault;
    event_active(&scan->wakeup, 0, 0);
    if (!reply || reply->elements != 2) {
        *fault = reply ? link_note_refusal(scan->primary, reply_text(reply)) : FAULT_LOST;
        return;
    }
    for (size_t i = 0; i < reply->element[1]->elements && !*fault; i++) {
        if (!add_candidate(scan, reply_text(reply->element[1]->element[i])))
            *fault = FAULT_NO_MEMORY;
    }
    snprintf(scan->cursor, sizeof(scan->cursor), "%s", reply_text(reply->element[0]).bytes);
    if (strcmp(scan->cursor, "0") == 0)
        move_to_next_primary(scan);
}

static bool ask_for_page(struct scan *scan)
{
    struct way way = nodes_way_patiently(scan->nodes, scan->slot);
    if (!way.link) {
        scan->job->job.fault = way.fault ? way.fault : FAULT_UNREACHABLE;
        return false;
    }
    /* A cursor means nothing to another server. */
    const char *cursor = way.link == scan->primary ? scan->cursor : "0";
    scan->primary = way.link;
    scan->rounds = 0;
    context_time_sweep(scan->nodes->context, scan->job->sweep);
    clear_page(scan);
    link_send(
        way.link, &scan->call,
        (const char *[]){"SCAN", cursor, "MATCH", scan->pattern.bytes, "COUNT", PAGE_KEYS, NULL});
    return true;
}

static bool start_round(struct scan *scan)
{
    if (scan->rounds++ == MAX_ROUNDS) {
        scan->job->job.fault = FAULT_SILENT;
        return false;
    }
    struct commit *commits = scan->open;
    scan->open = NULL;
    scan->pause_us = 0;
    for (const struct commit *commit = commits; commit; commit = commit->next_commit)
        scan->unanswered++;
    commits_send(scan->nodes, commits);
    return true;
}

static void advance(evutil_socket_t unused, short events, void *argument)
{
    (void)unused, (void)events;
    struct scan *scan = argument;
    int64_t give_up_us = scan->job->job.store->give_up_us;
    if (give_up_us && context_now_us(scan->nodes->context) > give_up_us)
        scan->job->job.fault = "the daemon is stopping";
    bool has_pages = scan->slot < MAX(scan->nodes->slot_count, 1);
    if (!scan->job->job.fault && (scan->open ? start_round(scan) : has_pages && ask_for_page(scan)))
        return;
    wake(scan->job->job.waker);
    scan->nodes->scan_count--;
    buffer_finish(&scan->pattern);
    clear_page(scan);
    arena_finish(&scan->page);
    free(scan);
}

void redis_scan_start(struct nodes *nodes, struct store_scan *job)
{
    bool has_room = nodes->scan_count < MAX_SCANS;
    struct scan *scan = has_room ? calloc(1, sizeof(*scan)) : NULL;
    if (!scan) {
        job->job.fault = has_room ? FAULT_NO_MEMORY : FAULT_TOO_MANY_SCANS;
        wake(job->job.waker);
        return;
    }
    nodes->scan_count++;
    scan->nodes = nodes;
    scan->job = job;
    scan->call.answered = on_page;
    redis_key_put_pattern(&scan->pattern, nodes->context->redis.prefix, job->account);
    buffer_append(&scan->pattern, "", 1);
    if (scan->pattern.failed)
        job->job.fault = FAULT_NO_MEMORY;
    evtimer_assign(&scan->wakeup, nodes->context->loop.base, advance, scan);
    event_active(&scan->wakeup, 0, 0);
}
