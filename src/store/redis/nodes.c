#include "store/redis/nodes.h"

#include "base/decimal.h"
#include "base/log.h"
#include "store/redis/checkup.h"

#include <sys/param.h>

#define TICK_US 100000
#define REFRESH_US (5 * RL_SECOND)
#define REFUSAL_COUNTS_US RL_SECOND

#define FAULT_NO_OWNER "no Redis server has some of the slots"
/* Moving on to the next of several separate servers would refill every bucket. */
#define FAULT_NOT_A_CLUSTER "store.redis lists several servers, but they are not a Cluster"
#define FAULT_REPLICA_LISTED                                                                       \
    "store.redis lists a replica beside its primary: list only the primary, or use "               \
    "store.sentinels"

static struct link *link_to(struct nodes *nodes, struct text host, int64_t port)
{
    struct link **end = &nodes->links;
    for (; *end; end = &(*end)->next) {
        if (text_is(host, (*end)->address.host) && (*end)->address.port == port)
            return *end;
    }
    struct redis_address address = {.port = (uint16_t)port};
    memcpy(address.host, host.bytes, MIN(host.length, MAX_HOST_BYTES));
    return *end = link_create(nodes->context, &address, checkup_greet);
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
    int64_t now_us = context_now_us(link->context);
    const char *trouble = link_trouble(link, now_us);
    if (!trouble)
        return (struct way){.link = link};
    return (struct way){.fault = link_is_coming_up(link, now_us) ? NULL : trouble};
}

struct way nodes_way(struct nodes *nodes, uint16_t slot)
{
    if (nodes->owners[slot])
        return way_over(nodes->owners[slot]);
    if (nodes->misconfiguration)
        return (struct way){.fault = nodes->misconfiguration};
    if (nodes->sentinels.count > 0)
        return (struct way){
            .fault = sentinels_trouble(&nodes->sentinels, context_now_us(nodes->context))};
    for (struct link *link = nodes->links; link; link = link->next) {
        if (!way_over(link).fault)
            return (struct way){0};
    }
    return (struct way){.fault = nodes->links ? way_over(nodes->links).fault : FAULT_UNREACHABLE};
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
        return (struct way){.fault = link_note_refusal(from, whole)};

    struct link *link = link_named_by(nodes, from, text_between(target.bytes, colon), port);
    if (lasting) {
        nodes->owners[slot] = link;
        nodes->map_is_stale = true;
    }
    return way_over(link);
}

static void give_all_slots_to(struct nodes *nodes, struct link *link)
{
    nodes->slot_count = MAX(nodes->slot_count, 1);
    for (size_t slot = 0; slot < nodes->slot_count; slot++)
        nodes->owners[slot] = link;
}

bool nodes_keep_slots_apart(struct nodes *nodes, struct link *link)
{
    if (link->checkup.is_cluster)
        return false;
    if (!nodes_are_cluster(nodes)) {
        log_line(LOG_INFO, "Redis at %s:%u has shards, so each command will keep to one slot",
                 link->address.host, link->address.port);
        nodes->slot_count = REDIS_SLOTS;
        give_all_slots_to(nodes, nodes->owners[0]);
    }
    return true;
}

/* Readiness. */

static const char *find_trouble(struct nodes *nodes)
{
    bool has_doubt = false;
    for (size_t slot = 0; slot < MAX(nodes->slot_count, 1); slot++) {
        if (slot > 0 && nodes->owners[slot] == nodes->owners[slot - 1])
            continue;
        struct way way = nodes_way(nodes, (uint16_t)slot);
        if (way.fault)
            return way.fault;
        if (!way.link)
            return nodes->slot_count && !nodes->owners[slot] ? FAULT_NO_OWNER : FAULT_UNREACHABLE;
        has_doubt |= !way.link->checkup.takes_writes;
    }
    if (context_now_us(nodes->context) - nodes->context->refused_us < REFUSAL_COUNTS_US)
        return FAULT_REFUSED;
    return has_doubt ? FAULT_UNREACHABLE : NULL;
}

static const struct link *owner_of_tag(const struct nodes *nodes, unsigned tag)
{
    char key[NUMBER_ROOM];
    snprintf(key, sizeof(key), "{%u}", tag);
    return nodes->owners[nodes_are_cluster(nodes) ? redis_key_slot(text_of(key)) : 0];
}

static bool has_slots(const struct nodes *nodes, const struct link *link)
{
    size_t slot = 0;
    while (slot < nodes->slot_count && nodes->owners[slot] != link)
        slot++;
    return slot < nodes->slot_count;
}

/* Every slot has a tag below 110,000, so the search ends. */
static void probe_primaries(struct nodes *nodes, int64_t now_us)
{
    for (struct link *link = nodes->links; link; link = link->next) {
        if (link->state != LINK_UP || !checkup_is_due(&link->checkup.probe, now_us) ||
            !has_slots(nodes, link))
            continue;
        while (owner_of_tag(nodes, link->checkup.probe_tag) != link)
            link->checkup.probe_tag++;
        checkup_probe(link);
    }
}

/* Learning who has which slot. */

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
        link_note_refusal(teller, reply_text(reply));
    for (size_t i = 0; i < reply->elements; i++)
        read_range(nodes, teller, reply->element[i]);
    probe_primaries(nodes, context_now_us(nodes->context));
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

static void note_misconfiguration(struct nodes *nodes)
{
    const char *fault = FAULT_NOT_A_CLUSTER;
    for (const struct link *link = nodes->links; link; link = link->next) {
        if (link->checkup.is_replica)
            fault = FAULT_REPLICA_LISTED;
    }
    if (fault != nodes->misconfiguration)
        log_line(LOG_ERR, "%s", fault);
    nodes->misconfiguration = fault;
}

static void learn_slots(struct nodes *nodes, int64_t now_us)
{
    bool is_due = nodes->map_is_stale || find_trouble(nodes) ||
                  now_us - nodes->slots_call.sent_us > REFRESH_US;
    struct link *link = is_due && !nodes->asked ? next_to_ask(nodes, now_us) : NULL;
    if (link && link->checkup.is_cluster) {
        nodes->slot_count = REDIS_SLOTS;
        nodes->map_is_stale = false;
        nodes->misconfiguration = NULL;
        nodes->asked = link;
        link_send(link, &nodes->slots_call, (const char *[]){"CLUSTER", "SLOTS", NULL});
    } else if (link && !nodes->links->next) {
        give_all_slots_to(nodes, link);
    } else if (link) {
        note_misconfiguration(nodes);
    }
}

/* An earlier epoch is believed only once the primary has failed: the Sentinel may be behind the
 * times, or all of them may have been set up anew. */
static void follow_sentinels(struct nodes *nodes, int64_t now_us)
{
    const struct sentinel *latest = sentinels_consult(&nodes->sentinels, now_us);
    const struct link *current = nodes->owners[0];
    if (!latest || (current && !current->has_failed && latest->epoch <= nodes->primary_epoch))
        return;
    struct link *link = link_to(nodes, text_of(latest->primary.host), latest->primary.port);
    if (!link)
        return;
    if (link != current)
        log_line(LOG_INFO, "the primary is at %s:%u", link->address.host, link->address.port);
    nodes->primary_epoch = latest->epoch;
    give_all_slots_to(nodes, link);
}

/* All daemons choose the same server's: the first slot's, for as long as that is up. */
static void follow_clock(struct nodes *nodes)
{
    const struct link *link = nodes->owners[0];
    if (!link || link->state != LINK_UP) {
        for (link = nodes->links; link && link->state != LINK_UP;)
            link = link->next;
    }
    if (link)
        nodes->context->clock_offset_us = link->checkup.clock_offset_us;
}

static void review(evutil_socket_t unused, short events, void *argument)
{
    (void)unused, (void)events;
    struct nodes *nodes = argument;
    int64_t now_us = context_now_us(nodes->context);
    if (nodes->sentinels.count > 0)
        follow_sentinels(nodes, now_us);
    else
        learn_slots(nodes, now_us);
    follow_clock(nodes);
    probe_primaries(nodes, now_us);
    nodes->trouble = find_trouble(nodes);
}

static void tick(evutil_socket_t unused, short events, void *argument)
{
    struct nodes *nodes = argument;
    int64_t now_us = context_now_us(nodes->context);
    for (struct link **place = &nodes->links, *link; (link = *place);) {
        if (!link->is_configured && link->state == LINK_DOWN && !has_slots(nodes, link)) {
            *place = link->next;
            link_destroy(link);
        } else {
            link_tick(link, now_us);
            checkup_read_clock(link, now_us);
            place = &link->next;
        }
    }
    sentinels_tick(&nodes->sentinels, now_us);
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
    if (context->redis.primary)
        return sentinels_init(&nodes->sentinels, context);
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
    sentinels_finish(&nodes->sentinels);
    for (struct link *link; (link = nodes->links);) {
        nodes->links = link->next;
        link_destroy(link);
    }
    if (nodes->tick)
        event_free(nodes->tick);
    if (nodes->context && nodes->context->link_changed)
        event_free(nodes->context->link_changed);
}
