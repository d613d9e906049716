#include "fleet.h"

#include "timeline.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

#define TIMEOUT_US 100000

enum fate {
    FATE_ANSWERED,
    FATE_COMMAND_LOST,
    FATE_REPLY_LOST,
    FATE_PUT_OFF,
    FATE_SLOW_THERE,
    FATE_SLOW_BACK,
};

struct message {
    struct daemon *daemon;
    struct link_call *call;
    enum fate fate;
    struct text *words;
    size_t count;
    const redisReply *reply;
};

static int64_t one_way_us(const struct message *message, enum fate slow)
{
    int64_t half_us = message->daemon->fleet->network.round_trip_us / 2;
    return draw(half_us, message->fate == slow ? 2 * (int64_t)TIMEOUT_US : half_us + half_us / 5);
}

static void reach_daemon(evutil_socket_t unused, short events, void *argument)
{
    (void)unused, (void)events;
    struct message *message = argument;
    message->call->answered(message->call, message->reply);
}

static void reach_server(evutil_socket_t unused, short events, void *argument)
{
    (void)unused, (void)events;
    static const redisReply try_again = {REDIS_REPLY_ERROR, .str = "TRYAGAIN", .len = 8};
    struct message *message = argument;
    struct daemon *daemon = message->daemon;
    if (message->fate == FATE_PUT_OFF)
        message->reply = &try_again;
    else if (message->fate != FATE_COMMAND_LOST)
        message->reply = server_run(&daemon->fleet->server, message->words, message->count);
    if (message->fate == FATE_REPLY_LOST)
        message->reply = NULL;
    int64_t back_us = timeline_now_us() + one_way_us(message, FATE_SLOW_BACK);
    daemon->last_reply_us = MAX(daemon->last_reply_us, back_us);
    timeline_add(daemon->last_reply_us, reach_daemon, message);
}

/* Links. */

void link_begin(struct link *link, struct link_call *call, size_t word_count)
{
    struct daemon *daemon = CONTAINER_OF(link, struct daemon, link);
    struct fleet *fleet = daemon->fleet;
    struct message *message = daemon->writing = arena_allocate(&fleet->arena, sizeof(*message));
    assert(message);
    *message = (struct message){daemon, call, FATE_ANSWERED,
                                arena_allocate(&fleet->arena, word_count * sizeof(struct text))};
    if (draw(1, 100) <= fleet->network.faults_percent)
        message->fate = (enum fate)draw(FATE_COMMAND_LOST, FATE_SLOW_BACK);
    int64_t there_us = timeline_now_us() + one_way_us(message, FATE_SLOW_THERE);
    daemon->last_arrival_us = MAX(daemon->last_arrival_us, there_us);
    timeline_add(daemon->last_arrival_us, reach_server, message);
}

void link_put(struct link *link, struct text word)
{
    struct daemon *daemon = CONTAINER_OF(link, struct daemon, link);
    word.bytes = arena_copy(&daemon->fleet->arena, word);
    daemon->writing->words[daemon->writing->count++] = word;
}

struct way nodes_way(struct nodes *nodes, uint16_t slot)
{
    (void)slot;
    return (struct way){&CONTAINER_OF(nodes, struct daemon, nodes)->link};
}

/* This network gives no occasion for the rest. NOLINTBEGIN(misc-unused-parameters) */
#pragma GCC diagnostic ignored "-Wunused-parameter"

void link_send(struct link *link, struct link_call *call, const char *const *words)
{
    abort();
}

const char *link_note_refusal(const struct link *link, struct text error)
{
    abort();
}

struct way nodes_way_patiently(struct nodes *nodes, uint16_t slot)
{
    abort();
}

struct way nodes_redirect(struct nodes *nodes, const struct link *from, struct text target,
                          bool lasting)
{
    abort();
}

bool nodes_keep_slots_apart(struct nodes *nodes, struct link *link)
{
    abort();
}

/* Daemons. NOLINTEND(misc-unused-parameters) */

void daemon_submit(struct daemon *daemon, struct store_submission *submission)
{
    submission->requests->transaction.moment =
        (struct moment){clock_now_us(&daemon->clock), .stamp_us = UNSTAMPED};
    if (!queue_reserve(&daemon->queue, submission))
        abort();
    queue_admit(&daemon->queue, submission);
}

void fleet_init(struct fleet *fleet, size_t count, struct network network)
{
    *fleet = (struct fleet){network, .server.arena = &fleet->arena, .count = count};
    for (size_t i = 0; i < count; i++) {
        struct daemon *daemon = fleet->daemons[i] = calloc(1, sizeof(*daemon));
        daemon->fleet = fleet;
        daemon->clock.boot_us = draw(-DAY_US, DAY_US);
        daemon->context = (struct redis_context){
            .redis = {.prefix = "", .timeout_us = TIMEOUT_US},
            .options = {.clock = &daemon->clock, .counters = &fleet->counters},
            .writer = (uint32_t)i + 1,
            /* It knows Redis's clock only to within the way there or back. */
            .clock_offset_us = -daemon->clock.boot_us +
                               draw(-network.round_trip_us / 2, network.round_trip_us / 2),
        };
        daemon->link.context = daemon->nodes.context = &daemon->context;
        daemon->link.round_trip_us = network.round_trip_us;
        daemon->nodes.slot_count = network.is_cluster ? REDIS_SLOTS : 1;
        daemon->nodes.script_name[0] = '0';
        daemon->known.confirmed = table_create(
            &(struct table_options){.shard_count = 1, .max_bytes = 1 << 24, .unlocked = true});
        queue_init(&daemon->queue, &daemon->nodes, &daemon->known);
    }
}

void fleet_finish(struct fleet *fleet)
{
    for (size_t i = 0; i < fleet->count; i++) {
        queue_finish(&fleet->daemons[i]->queue);
        table_destroy(fleet->daemons[i]->known.confirmed);
        free(fleet->daemons[i]);
    }
    arena_finish(&fleet->arena);
}
