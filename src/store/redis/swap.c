#include "store/redis/swap.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

#define CONFLICTS_BEFORE_MARKING 2
#define ROUND_TRIPS_WITH_MARKING (CONFLICTS_BEFORE_MARKING + 2)
#define MAX_REDIRECTS 4

/* A key's flags, as one digit in the script's first argument. */
#define ENDS_SWAP 1
#define MARKS_IF_WRONG 2

/* ARGV is the flags and a mark, and then for each key the guess, the new value and its time to
 * live. The reply has an index and the value for each wrong guess; the index is negative if this
 * call marked the value. '?' stands for a value that can be nobody's guess. */
static_assert(CODEC_MAX_BYTES - MARK_BYTES == 78, "the longest value that the script returns");
static const char script[] =
    "local values, wrong, first, right = redis.call('MGET', unpack(KEYS)), {}, 1, true\n"
    "for i = 1, #KEYS do\n"
    "  local flags, held, guess = ARGV[1]:byte(i) % 4, values[i], ARGV[3 * i]\n"
    "  if not held then\n"
    "    held = redis.call('EXISTS', KEYS[i]) == 1 and '?' or ''\n"
    "  elseif held == '' or #held > 78 then\n"
    "    held = '?'\n"
    "  end\n"
    "  if held ~= guess then\n"
    "    local marks = flags >= 2 and #held > 1 and held:byte(1) == guess:byte(1)\n"
    "      and held:byte(-1) < 128\n"
    "    if marks then\n"
    "      redis.call('APPEND', KEYS[i], ARGV[2])\n"
    "    end\n"
    "    wrong[#wrong + 1] = marks and -i or i\n"
    "    wrong[#wrong + 1] = marks and held .. ARGV[2] or held\n"
    "    right = false\n"
    "  end\n"
    "  if flags % 2 == 1 then\n"
    "    for j = first, right and i or 0 do\n"
    "      local value, ttl = ARGV[3 * j + 1], ARGV[3 * j + 2]\n"
    "      if value == ARGV[3 * j] then\n"
    "      elseif value == '' then redis.call('DEL', KEYS[j])\n"
    "      elseif ttl == '0' then redis.call('SET', KEYS[j], value)\n"
    "      else redis.call('PSETEX', KEYS[j], ttl, value) end\n"
    "    end\n"
    "    first, right = i + 1, true\n"
    "  end\n"
    "end\n"
    "return wrong\n";

/* One run of the script. */
struct commit {
    struct link_call call;
    struct link_call preamble;
    struct nodes *nodes;
    struct link *link;
    struct swap *swaps; /* NULL once they are given up on */
    size_t item_count;
    unsigned redirects;
};

static void conclude(struct swap *swaps, enum swap_outcome outcome, const char *fault)
{
    for (struct swap *next; swaps; swaps = next) {
        next = swaps->next_swap;
        swaps->outcome = outcome;
        swaps->pause_us = outcome == SWAP_PUT_OFF ? PUT_OFF_US : 0;
        swaps->fault = fault;
        swaps->items->put_offs += outcome == SWAP_PUT_OFF;
        swaps->done(swaps);
    }
}

static void abandon(struct commit *commit, const char *fault)
{
    conclude(commit->swaps, fault ? SWAP_FAILED : SWAP_PUT_OFF, fault);
    free(commit);
}

/* Sending. */

static void put_integer(struct link *link, int64_t number)
{
    char digits[24];
    struct buffer text = BUFFER_OVER(digits);
    buffer_put_integer(&text, number);
    link_put(link, buffer_text(&text));
}

#define FOR_EACH_ITEM(item, commit)                                                                \
    for (const struct swap *swap = (commit)->swaps; swap; swap = swap->next_swap)                  \
        for (const struct swap_item *(item) = swap->items; (item); (item) = (item)->next_item)

static void put_arguments(const struct commit *commit)
{
    struct link *link = commit->link;
    char flags[MAX_SWAP_ITEMS];
    size_t count = 0;
    /* From further away, a mark would hold the others up and still be of no use in time. */
    bool may_mark =
        ROUND_TRIPS_WITH_MARKING * link->round_trip_us < link->context->redis.timeout_us;
    put_integer(link, (int64_t)commit->item_count);
    FOR_EACH_ITEM (item, commit) {
        bool marks = may_mark && item->conflicts >= CONFLICTS_BEFORE_MARKING;
        link_put(link, item->key);
        flags[count++] =
            (char)('0' + (item->next_item ? 0 : ENDS_SWAP) + (marks ? MARKS_IF_WRONG : 0));
    }
    link_put(link, (struct text){flags, count});

    char mark[MARK_BYTES];
    redis_mark_write(mark, 2 * link->round_trip_us);
    link_put(link, (struct text){mark, sizeof(mark)});
    FOR_EACH_ITEM (item, commit) {
        link_put(link, redis_value_text(&item->held));
        link_put(link, redis_value_text(&item->next));
        put_integer(link, item->ttl_ms);
    }
}

static void ignore_reply(struct link_call *call, const redisReply *reply)
{
    (void)call, (void)reply;
}

/* Redis is the one that names the script, so the daemon needs no SHA-1 of its own. */
static void on_script_loaded(struct link_call *call, const redisReply *reply)
{
    struct nodes *nodes = CONTAINER_OF(call, struct commit, preamble)->nodes;
    if (reply && reply->type == REDIS_REPLY_STRING)
        snprintf(nodes->script_name, sizeof(nodes->script_name), "%s", reply->str);
}

enum manner {
    BY_NAME,
    WITH_SOURCE,
    ASKING,
};

static void send_commit(struct commit *commit, struct route route, enum manner manner)
{
    struct nodes *nodes = commit->nodes;
    if (!route.link) {
        abandon(commit, route.fault);
        return;
    }
    commit->link = route.link;
    if (manner == ASKING) {
        commit->preamble.answered = ignore_reply;
        link_send(route.link, &commit->preamble, (const char *[]){"ASKING", NULL});
    } else if (!nodes->script_name[0]) {
        manner = WITH_SOURCE;
        commit->preamble.answered = on_script_loaded;
        link_send(route.link, &commit->preamble, (const char *[]){"SCRIPT", "LOAD", script, NULL});
    }
    link_begin(route.link, &commit->call, 5 + 4 * commit->item_count);
    link_put(route.link, text_of(manner == BY_NAME ? "EVALSHA" : "EVAL"));
    link_put(route.link, text_of(manner == BY_NAME ? nodes->script_name : script));
    put_arguments(commit);
    count_one(nodes->context->options.counters, COUNT_STORE_COMMITS);
}

/* Replies. */

/* Only errors that come before the script runs let a commit be sent again. */
static void on_error(struct commit *commit, struct text error)
{
    struct nodes *nodes = commit->nodes;
    struct link *link = commit->link;
    struct text rest = error;
    struct text kind = text_split(&rest, ' ');
    bool is_moved = text_is(kind, "MOVED");
    bool is_redirect = is_moved || text_is(kind, "ASK");
    bool lacks_script = text_is(kind, "NOSCRIPT");
    if (!is_redirect && !lacks_script && !text_is(kind, "TRYAGAIN")) {
        abandon(commit, nodes_note_refusal(nodes, link, error));
        return;
    }

    count_one(nodes->context->options.counters, COUNT_STORE_REDIRECTS);
    if (commit->redirects++ == MAX_REDIRECTS || !(is_redirect || lacks_script))
        abandon(commit, NULL);
    else if (lacks_script)
        send_commit(commit, (struct route){.link = link}, WITH_SOURCE);
    else
        send_commit(commit, nodes_redirect(nodes, link, rest, is_moved),
                    is_moved ? BY_NAME : ASKING);
}

static void note_wrong_guess(struct swap *swap, struct swap_item *item, struct text held,
                             bool is_own_mark)
{
    item->held.length = (uint8_t)MIN(held.length, sizeof(item->held.bytes));
    memcpy(item->held.bytes, held.bytes, item->held.length);
    item->conflicts++;
    swap->outcome = SWAP_CONFLICTED;
    if (!is_own_mark)
        swap->pause_us = MAX(swap->pause_us, redis_value_pause_us(&item->held));
}

static void read_verdicts(const struct commit *commit, const redisReply *wrong)
{
    const struct redis_context *context = commit->nodes->context;
    long long index = 1;
    size_t at = 0;
    for (struct swap *swap = commit->swaps, *next; swap; swap = next) {
        next = swap->next_swap;
        swap->outcome = SWAP_APPLIED;
        swap->items->put_offs = 0;
        swap->pause_us = 0;
        for (struct swap_item *item = swap->items; item; item = item->next_item, index++) {
            if (at + 1 < wrong->elements && llabs(wrong->element[at]->integer) == index) {
                note_wrong_guess(swap, item, reply_text(wrong->element[at + 1]),
                                 wrong->element[at]->integer < 0);
                at += 2;
            }
        }
        swap->pause_us = MIN(swap->pause_us, context->redis.timeout_us / 2);
        if (swap->outcome == SWAP_CONFLICTED) {
            count_one(context->options.counters, COUNT_STORE_CONFLICTS);
        } else {
            for (struct swap_item *item = swap->items; item; item = item->next_item) {
                item->held = item->next;
                item->conflicts = 0;
            }
        }
        swap->done(swap);
    }
}

/* Their group may have buckets on other servers, which must not wait for this one. */
static void on_overdue(struct link_call *call)
{
    struct commit *commit = CONTAINER_OF(call, struct commit, call);
    conclude(commit->swaps, SWAP_FAILED, FAULT_SILENT);
    commit->swaps = NULL;
}

static void on_answered(struct link_call *call, const redisReply *reply)
{
    struct commit *commit = CONTAINER_OF(call, struct commit, call);
    if (!reply || !commit->swaps) {
        abandon(commit, FAULT_LOST);
    } else if (reply->type != REDIS_REPLY_ARRAY) {
        on_error(commit, reply_text(reply));
    } else {
        read_verdicts(commit, reply);
        free(commit);
    }
}

void swaps_send(struct nodes *nodes, struct swap *swaps)
{
    while (swaps) {
        struct swap *first = swaps;
        struct swap *last = first;
        size_t item_count = first->item_count;
        /* Not on a Cluster even within a slot: while that moves, its keys may lie apart. */
        while ((swaps = last->next_swap) && nodes->slot_count == 1 &&
               item_count + swaps->item_count <= MAX_SWAP_ITEMS) {
            item_count += swaps->item_count;
            last = swaps;
        }
        last->next_swap = NULL;

        struct commit *commit = malloc(sizeof(*commit));
        if (!commit) {
            conclude(first, SWAP_FAILED, FAULT_NO_MEMORY);
            continue;
        }
        *commit = (struct commit){
            .call = {on_answered, first->is_patient ? NULL : on_overdue},
            .nodes = nodes,
            .swaps = first,
            .item_count = item_count,
        };
        send_commit(commit,
                    (first->is_patient ? nodes_route_patiently : nodes_route)(nodes, first->slot),
                    BY_NAME);
    }
}
