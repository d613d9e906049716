#include "store/redis/commit.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

#define CONFLICTS_BEFORE_MARKING 2
#define ROUND_TRIPS_WITH_MARKING (CONFLICTS_BEFORE_MARKING + 2)
#define MAX_REDIRECTS 4

/* A key's flags, as one digit in the script's first argument. */
#define ENDS_COMMIT 1
#define MARKS_IF_WRONG 2

static_assert(MAX_VALUE_BYTES == 5054, "MAX_VALUE in commit.lua");
static const char script[] = {
#include "commit.lua.inc"
    '\0'};

/* Where things stand in the reply to takes. */
enum {
    TAKEN_ZERO,
    TAKEN_TIME,
    TAKEN_GRANTS,
    TAKEN_VALUES,
};

/* One run of the script. */
struct script_call {
    struct link_call call;
    struct link_call preamble;
    struct nodes *nodes;
    struct link *link;
    struct commit *commits; /* NULL once they are given up on */
    size_t item_count;
    unsigned redirects;
};

static void conclude(struct commit *commits, enum commit_outcome outcome, const char *fault)
{
    for (struct commit *next; commits; commits = next) {
        next = commits->next_commit;
        commits->outcome = outcome;
        commits->pause_us = outcome == COMMIT_PUT_OFF ? PUT_OFF_US : 0;
        commits->fault = fault;
        commits->items->put_offs += outcome == COMMIT_PUT_OFF;
        commits->done(commits);
    }
}

static void abandon(struct script_call *run, const char *fault)
{
    conclude(run->commits, fault ? COMMIT_FAILED : COMMIT_PUT_OFF, fault);
    free(run);
}

/* Sending. */

static void put_integer(struct link *link, int64_t number)
{
    char digits[NUMBER_ROOM];
    link_put(link, text_between(digits, write_integer(digits, (uint64_t)number)));
}

#define FOR_EACH_ITEM(item, run)                                                                   \
    for (const struct commit *commit = (run)->commits; commit; commit = commit->next_commit)       \
        for (const struct commit_item *(item) = commit->items; (item); (item) = (item)->next_item)

static void put_arguments(const struct script_call *run)
{
    struct link *link = run->link;
    char flags[MAX_COMMIT_ITEMS];
    size_t count = 0;
    /* From further away, a mark would hold the others up and still be of no use in time. */
    bool may_mark =
        ROUND_TRIPS_WITH_MARKING * link->round_trip_us < link->context->redis.timeout_us;
    put_integer(link, (int64_t)run->item_count);
    FOR_EACH_ITEM (item, run) {
        bool marks = may_mark && item->conflicts >= CONFLICTS_BEFORE_MARKING;
        link_put(link, item->key);
        flags[count++] =
            (char)('0' + (item->next_item ? 0 : ENDS_COMMIT) + (marks ? MARKS_IF_WRONG : 0));
    }
    link_put(link, (struct text){flags, count});

    char mark[MARK_BYTES];
    redis_mark_write(mark, 2 * link->round_trip_us);
    link_put(link, (struct text){mark, sizeof(mark)});
    FOR_EACH_ITEM (item, run) {
        link_put(link, buffer_text(&item->held));
        link_put(link, buffer_text(&item->next));
        put_integer(link, item->ttl_ms);
    }
    if (run->commits->takes) {
        link_put(link, buffer_text(&run->commits->takes->demands));
        link_put(link, (struct text){(const char *)&link->context->writer, WRITER_BYTES});
    }
}

static void ignore_reply(struct link_call *call, const redisReply *reply)
{
    (void)call, (void)reply;
}

/* Redis is the one that names the script, so the daemon needs no SHA-1 of its own. */
static void on_script_loaded(struct link_call *call, const redisReply *reply)
{
    struct nodes *nodes = CONTAINER_OF(call, struct script_call, preamble)->nodes;
    if (reply && reply->type == REDIS_REPLY_STRING)
        snprintf(nodes->script_name, sizeof(nodes->script_name), "%s", reply->str);
}

enum manner {
    BY_NAME,
    WITH_SOURCE,
    ASKING,
};

static void send_script_call(struct script_call *run, struct way way, enum manner manner)
{
    struct nodes *nodes = run->nodes;
    if (!way.link) {
        abandon(run, way.fault);
        return;
    }
    run->link = way.link;
    if (manner == ASKING) {
        run->preamble.answered = ignore_reply;
        link_send(way.link, &run->preamble, (const char *[]){"ASKING", NULL});
    } else if (!nodes->script_name[0]) {
        manner = WITH_SOURCE;
        run->preamble.answered = on_script_loaded;
        link_send(way.link, &run->preamble, (const char *[]){"SCRIPT", "LOAD", script, NULL});
    }
    link_begin(way.link, &run->call, (run->commits->takes ? 7 : 5) + 4 * run->item_count);
    link_put(way.link, text_of(manner == BY_NAME ? "EVALSHA" : "EVAL"));
    link_put(way.link, text_of(manner == BY_NAME ? nodes->script_name : script));
    put_arguments(run);
    count_one(nodes->context->options.counters, COUNT_STORE_COMMITS);
}

/* Replies. */

/* Only errors that come before the script runs let a commit be sent again. */
static void on_error(struct script_call *run, struct text error)
{
    struct nodes *nodes = run->nodes;
    struct link *link = run->link;
    struct text rest = error;
    struct text kind = text_split(&rest, ' ');
    bool is_moved = text_is(kind, "MOVED");
    bool is_redirect = is_moved || text_is(kind, "ASK");
    bool lacks_script = text_is(kind, "NOSCRIPT");
    bool is_cross_slot = text_is(kind, "CROSSSLOT") || text_starts_with(rest, "CROSSSLOT");
    bool may_retry =
        text_is(kind, "TRYAGAIN") || (is_cross_slot && nodes_keep_slots_apart(nodes, link));
    if (!is_redirect && !lacks_script && !may_retry) {
        abandon(run, link_note_refusal(link, error));
        return;
    }

    count_one(nodes->context->options.counters, COUNT_STORE_REDIRECTS);
    if (run->redirects++ == MAX_REDIRECTS || may_retry)
        abandon(run, NULL);
    else if (lacks_script)
        send_script_call(run, (struct way){.link = link}, WITH_SOURCE);
    else
        send_script_call(run, nodes_redirect(nodes, link, rest, is_moved),
                         is_moved ? BY_NAME : ASKING);
}

static void note_wrong_guess(struct commit *commit, struct commit_item *item, struct text held,
                             bool is_own_mark)
{
    redis_value_set(&item->held, held);
    item->conflicts++;
    commit->outcome = COMMIT_CONFLICTED;
    if (!is_own_mark)
        commit->pause_us = MAX(commit->pause_us, redis_value_pause_us(&item->held));
}

static void read_verdicts(const struct script_call *run, const redisReply *wrong)
{
    const struct redis_context *context = run->nodes->context;
    long long index = 1;
    size_t at = 0;
    for (struct commit *commit = run->commits, *next; commit; commit = next) {
        next = commit->next_commit;
        commit->outcome = COMMIT_APPLIED;
        commit->items->put_offs = 0;
        commit->pause_us = 0;
        for (struct commit_item *item = commit->items; item; item = item->next_item, index++) {
            if (at + 1 < wrong->elements && llabs(wrong->element[at]->integer) == index) {
                note_wrong_guess(commit, item, reply_text(wrong->element[at + 1]),
                                 wrong->element[at]->integer < 0);
                at += 2;
            }
        }
        commit->pause_us = MIN(commit->pause_us, context->redis.timeout_us / 2);
        if (commit->outcome == COMMIT_CONFLICTED) {
            count_one(context->options.counters, COUNT_STORE_CONFLICTS);
        } else {
            for (struct commit_item *item = commit->items; item; item = item->next_item) {
                redis_value_set(&item->held, buffer_text(&item->next));
                item->conflicts = 0;
            }
        }
        commit->done(commit);
    }
}

static bool has_run_takes(const struct script_call *run, const redisReply *reply)
{
    return run->commits->takes && reply->elements == TAKEN_VALUES + 2 * run->item_count &&
           reply->element[TAKEN_ZERO]->integer == 0;
}

static void read_takes(struct commit *commit, const redisReply *reply)
{
    commit->takes->at_us = reply->element[TAKEN_TIME]->integer;
    redis_value_set(&commit->takes->grants, reply_text(reply->element[TAKEN_GRANTS]));
    redisReply *const *value = &reply->element[TAKEN_VALUES];
    for (struct commit_item *item = commit->items; item; item = item->next_item) {
        redis_value_set(&item->next, reply_text(*value++));
        redis_value_set(&item->held, reply_text(*value++));
        item->conflicts = item->put_offs = 0;
    }
    conclude(commit, COMMIT_TAKEN, NULL);
}

/* Their cohort may have buckets on other servers, which must not wait for this one. */
static void on_overdue(struct link_call *call)
{
    struct script_call *run = CONTAINER_OF(call, struct script_call, call);
    conclude(run->commits, COMMIT_FAILED, FAULT_SILENT);
    run->commits = NULL;
}

static void on_answered(struct link_call *call, const redisReply *reply)
{
    struct script_call *run = CONTAINER_OF(call, struct script_call, call);
    if (!reply || !run->commits) {
        abandon(run, FAULT_LOST);
    } else if (reply->type != REDIS_REPLY_ARRAY) {
        on_error(run, reply_text(reply));
    } else if (has_run_takes(run, reply)) {
        read_takes(run->commits, reply);
        free(run);
    } else {
        read_verdicts(run, reply);
        free(run);
    }
}

void commits_send(struct nodes *nodes, struct commit *commits)
{
    while (commits) {
        struct commit *first = commits;
        struct commit *last = first;
        size_t item_count = first->item_count;
        /* Not on a Cluster even within a slot: while that moves, its keys may lie apart. */
        while ((commits = last->next_commit) && nodes->slot_count == 1 && !first->takes &&
               !commits->takes && item_count + commits->item_count <= MAX_COMMIT_ITEMS) {
            item_count += commits->item_count;
            last = commits;
        }
        last->next_commit = NULL;

        struct script_call *run = malloc(sizeof(*run));
        if (!run) {
            conclude(first, COMMIT_FAILED, FAULT_NO_MEMORY);
            continue;
        }
        *run = (struct script_call){
            .call = {on_answered, first->is_patient ? NULL : on_overdue},
            .nodes = nodes,
            .commits = first,
            .item_count = item_count,
        };
        send_script_call(run,
                         (first->is_patient ? nodes_way_patiently : nodes_way)(nodes, first->slot),
                         BY_NAME);
    }
}
