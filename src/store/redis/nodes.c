#include "store/redis/nodes.h"

#include "base/decimal.h"
#include "base/log.h"

#include <sys/param.h>

#define TICK_US 100000
#define REFRESH_US (5 * RL_SECOND)
#define REFUSAL_COUNTS_US RL_SECOND
#define REFUSAL_LOG_INTERVAL_US (60 * RL_SECOND)

#define FAULT_REFUSED "Redis refused a command; the daemon's log has its reason"
#define FAULT_NO_OWNER "no Redis server has some of the slots"
/* Moving on to the next of several separate servers would refill every bucket. */
#define FAULT_NOT_A_CLUSTER "store.redis lists several servers, but they are not a Cluster"

static struct link *link_to(struct nodes *nodes, struct text host, int64_t port)
{
    struct link **end = &nodes->links;
    for (; *end; end = &(*end)->next) {
        if (text_is(host, (*end)->address.host) && (*end)->address.port == port)
            return *end;
    }
    struct redis_address address = {.port = (uint16_t)port};
    memcpy(address.host, host.bytes, MIN(host.length, MAX_HOST_BYTES));
    return *end = link_create(nodes->context, &address);
}

/* A node that does not know its own host leaves it empty. */
static struct link *link_named_by(struct nodes *nodes, const struct link *teller, struct text host,
                                  int64_t port)
{
    return link_to(nodes, host.length > 0 ? host : text_of(teller->address.host), port);
}

static struct way way_over(struct link *link)
{
    if (!link)
        return (struct way){.fault = FAULT_NO_MEMORY};
    const char *trouble = link_trouble(link, context_now_us(link->context));
    if (!trouble)
        return (struct way){.link = link};
    return (struct way){.fault = link->state == LINK_UP || link->has_failed ? trouble : NULL};
}

struct way nodes_way(struct nodes *nodes, uint16_t slot)
{
    if (nodes->owners[slot])
        return way_over(nodes->owners[slot]);
    for (const struct link *link = nodes->links; link; link = link->next) {
        if (link->state == LINK_UP && !link->is_cluster && nodes->links->next)
            return (struct way){.fault = FAULT_NOT_A_CLUSTER};
        if (!link->has_failed)
            return (struct way){0};
    }
    return (struct way){.fault = FAULT_UNREACHABLE};
}

struct way nodes_way_patiently(struct nodes *nodes, uint16_t slot)
{
    struct link *owner = nodes->owners[slot];
    return owner && owner->state == LINK_UP ? (struct way){.link = owner} : nodes_way(nodes, slot);
}

struct way nodes_redirect(struct nodes *nodes, const struct link *from, struct text target,
                          bool lasting)
{
    struct text whole = target;
    int64_t slot;
    int64_t port;
    bool has_slot = decimal_parse_integer(text_split(&target, ' '), 0, REDIS_SLOTS - 1, &slot);
    const char *colon = memrchr(target.bytes, ':', target.length);
    if (!has_slot || !colon ||
        !decimal_parse_integer(text_between(colon + 1, target.bytes + target.length), 1, UINT16_MAX,
                               &port))
        return (struct way){.fault = nodes_note_refusal(nodes, from, whole)};

    struct link *link = link_named_by(nodes, from, text_between(target.bytes, colon), port);
    if (lasting) {
        nodes->owners[slot] = link;
        nodes->map_is_stale = true;
    }
    return way_over(link);
}

const char *nodes_note_refusal(struct nodes *nodes, const struct link *link, struct text error)
{
    nodes->refused_us = context_now_us(nodes->context);
    if (nodes->refused_us - nodes->refusal_logged_us > REFUSAL_LOG_INTERVAL_US) {
        nodes->refusal_logged_us = nodes->refused_us;
        log_line(LOG_ERR, "Redis at %s:%u answered: %.*s", link->address.host, link->address.port,
                 (int)error.length, error.bytes);
    }
    return FAULT_REFUSED;
}

static const char *find_trouble(struct nodes *nodes)
{
    for (size_t slot = 0; slot < MAX(nodes->slot_count, 1); slot++) {
        if (slot > 0 && nodes->owners[slot] == nodes->owners[slot - 1])
            continue;
        struct way way = nodes_way(nodes, (uint16_t)slot);
        if (way.fault)
            return way.fault;
        if (!way.link)
            return nodes->slot_count && !nodes->owners[slot] ? FAULT_NO_OWNER : FAULT_UNREACHABLE;
    }
    bool refuses = context_now_us(nodes->context) - nodes->refused_us < REFUSAL_COUNTS_US;
    return refuses ? FAULT_REFUSED : NULL;
}

/* A range is [first slot, last slot, [host, port, ...], replicas...]. */
static void read_range(struct nodes *nodes, const struct link *teller, const redisReply *range)
{
    if (range->elements < 3 || range->element[2]->elements < 2)
        return;
    redisReply *const *primary = range->element[2]->element;
    struct link *link = link_named_by(nodes, teller, reply_text(primary[0]), primary[1]->integer);
    long long last = MIN(range->element[1]->integer, REDIS_SLOTS - 1);
    for (long long slot = MAX(range->element[0]->integer, 0); slot <= last; slot++)
        nodes->owners[slot] = link;
}

static void on_slots(struct link_call *call, const redisReply *reply)
{
    struct nodes *nodes = CONTAINER_OF(call, struct nodes, slots_call);
    const struct link *teller = nodes->asked;
    nodes->asked = NULL;
    if (!reply)
        return;
    if (reply->type == REDIS_REPLY_ERROR)
        nodes_note_refusal(nodes, teller, reply_text(reply));
    for (size_t i = 0; i < reply->elements; i++)
        read_range(nodes, teller, reply->element[i]);
    nodes->trouble = find_trouble(nodes);
}

/* The servers take turns, so that one with an old view cannot mislead for long. */
static struct link *next_to_ask(struct nodes *nodes, int64_t now_us)
{
    size_t count = 0;
    for (const struct link *link = nodes->links; link; link = link->next)
        count += !link_trouble(link, now_us);
    size_t skipped = count ? nodes->askings++ % count : 0;
    struct link *link = nodes->links;
    while (link && (link_trouble(link, now_us) || skipped-- > 0))
        link = link->next;
    return link;
}

static void learn_slots(struct nodes *nodes, int64_t now_us)
{
    bool is_due = nodes->map_is_stale || find_trouble(nodes) ||
                  now_us - nodes->slots_call.sent_us > REFRESH_US;
    struct link *link = is_due && !nodes->asked ? next_to_ask(nodes, now_us) : NULL;
    if (link && link->is_cluster) {
        nodes->slot_count = REDIS_SLOTS;
        nodes->map_is_stale = false;
        nodes->asked = link;
        link_send(link, &nodes->slots_call, (const char *[]){"CLUSTER", "SLOTS", NULL});
    } else if (link && !nodes->links->next) {
        nodes->slot_count = 1;
        nodes->owners[0] = link;
    }
}

static void review(evutil_socket_t unused, short events, void *argument)
{
    (void)unused, (void)events;
    struct nodes *nodes = argument;
    learn_slots(nodes, context_now_us(nodes->context));
    nodes->trouble = find_trouble(nodes);
}

static bool has_left_the_cluster(const struct nodes *nodes, const struct link *link)
{
    if (link->is_configured || link->state != LINK_DOWN)
        return false;
    size_t slot = 0;
    while (slot < REDIS_SLOTS && nodes->owners[slot] != link)
        slot++;
    return slot == REDIS_SLOTS;
}

static void tick(evutil_socket_t unused, short events, void *argument)
{
    struct nodes *nodes = argument;
    int64_t now_us = context_now_us(nodes->context);
    for (struct link **place = &nodes->links, *link; (link = *place);) {
        if (has_left_the_cluster(nodes, link)) {
            *place = link->next;
            link_destroy(link);
        } else {
            link_tick(link, now_us);
            place = &link->next;
        }
    }
    review(unused, events, nodes);
}

bool nodes_init(struct nodes *nodes, struct redis_context *context)
{
    struct timeval interval = timeval_of(TICK_US);
    nodes->context = context;
    nodes->slots_call.answered = on_slots;
    nodes->trouble = FAULT_UNREACHABLE;
    nodes->tick = event_new(context->loop.base, -1, EV_PERSIST, tick, nodes);
    context->link_changed = event_new(context->loop.base, -1, 0, review, nodes);
    if (!nodes->tick || !context->link_changed || event_add(nodes->tick, &interval) != 0)
        return false;
    for (size_t i = 0; i < context->redis.address_count; i++) {
        const struct redis_address *address = &context->redis.addresses[i];
        struct link *link = link_to(nodes, text_of(address->host), address->port);
        if (!link)
            return false;
        link->is_configured = true;
    }
    return true;
}

void nodes_finish(struct nodes *nodes)
{
    memset(nodes->owners, 0, sizeof(nodes->owners));
    for (struct link *link; (link = nodes->links);) {
        nodes->links = link->next;
        link_destroy(link);
    }
    if (nodes->tick)
        event_free(nodes->tick);
    if (nodes->context && nodes->context->link_changed)
        event_free(nodes->context->link_changed);
}
