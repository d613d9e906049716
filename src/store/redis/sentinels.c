#include "store/redis/sentinels.h"

#include "base/decimal.h"
#include "base/log.h"
#include "store/redis/checkup.h"

#include <stdlib.h>

#define FAULT_NO_SENTINEL "no Sentinel can be reached"
#define FAULT_UNKNOWN_PRIMARY "no Sentinel names the primary; the daemon's log has the reason"

/* The reply is a list of names and values. */
static void on_epoch(struct link_call *call, const redisReply *reply)
{
    struct sentinel *sentinel = CONTAINER_OF(call, struct sentinel, epoch_call);
    const struct link *link = sentinel->link;
    if (!reply)
        return;
    bool is_refused = reply->type == REDIS_REPLY_ERROR;
    if (is_refused && !sentinel->is_warned_of)
        log_line(LOG_ERR, "Sentinel at %s:%u, asked for store.primary \"%s\", answered: %s",
                 link->address.host, link->address.port, link->context->redis.primary, reply->str);
    sentinel->is_warned_of = is_refused;
    sentinel->coming_epoch = 0;
    for (size_t i = 0; i + 1 < reply->elements; i += 2) {
        if (text_is(reply_text(reply->element[i]), "config-epoch"))
            decimal_parse_integer(reply_text(reply->element[i + 1]), 0, INT64_MAX,
                                  &sentinel->coming_epoch);
    }
}

/* The reply is [host, port]. */
static void on_address(struct link_call *call, const redisReply *reply)
{
    struct sentinel *sentinel = CONTAINER_OF(call, struct sentinel, address_call);
    int64_t port;
    sentinel->has_answered =
        reply && reply->elements == 2 &&
        decimal_parse_integer(reply_text(reply->element[1]), 1, UINT16_MAX, &port);
    if (!sentinel->has_answered)
        return;
    sentinel->epoch = sentinel->coming_epoch;
    sentinel->primary.port = (uint16_t)port;
    snprintf(sentinel->primary.host, sizeof(sentinel->primary.host), "%s",
             reply_text(reply->element[0]).bytes);
    event_active(sentinel->link->context->link_changed, 0, 0);
}

/* The first reply has an address too, but the old one until the failover's very end. */
static void ask(struct sentinel *sentinel)
{
    const char *name = sentinel->link->context->redis.primary;
    link_send(sentinel->link, &sentinel->epoch_call,
              (const char *[]){"SENTINEL", "MASTER", name, NULL});
    link_send(sentinel->link, &sentinel->address_call,
              (const char *[]){"SENTINEL", "GET-MASTER-ADDR-BY-NAME", name, NULL});
}

const struct sentinel *sentinels_consult(struct sentinels *sentinels, int64_t now_us)
{
    const struct sentinel *latest = NULL;
    for (size_t i = 0; i < sentinels->count; i++) {
        struct sentinel *sentinel = &sentinels->all[i];
        sentinel->has_answered &= sentinel->link->state == LINK_UP;
        if (sentinel->link->state == LINK_UP && checkup_is_due(&sentinel->address_call, now_us))
            ask(sentinel);
        if (sentinel->has_answered && (!latest || sentinel->epoch > latest->epoch))
            latest = sentinel;
    }
    return latest;
}

const char *sentinels_trouble(const struct sentinels *sentinels, int64_t now_us)
{
    const char *trouble = FAULT_NO_SENTINEL;
    for (size_t i = 0; i < sentinels->count; i++) {
        const struct sentinel *sentinel = &sentinels->all[i];
        if (sentinel->is_warned_of)
            trouble = FAULT_UNKNOWN_PRIMARY;
        else if (!link_trouble(sentinel->link, now_us) || link_is_coming_up(sentinel->link, now_us))
            return NULL;
    }
    return trouble;
}

void sentinels_tick(struct sentinels *sentinels, int64_t now_us)
{
    for (size_t i = 0; i < sentinels->count; i++)
        link_tick(sentinels->all[i].link, now_us);
}

bool sentinels_init(struct sentinels *sentinels, struct redis_context *context)
{
    sentinels->all = calloc(context->redis.address_count, sizeof(*sentinels->all));
    if (!sentinels->all)
        return false;
    for (size_t i = 0; i < context->redis.address_count; i++) {
        struct link *link = link_create(context, &context->redis.addresses[i], checkup_greet);
        if (!link)
            return false;
        link->is_sentinel = true;
        sentinels->all[sentinels->count++] = (struct sentinel){
            .link = link, .epoch_call.answered = on_epoch, .address_call.answered = on_address};
    }
    return true;
}

void sentinels_finish(struct sentinels *sentinels)
{
    for (size_t i = 0; i < sentinels->count; i++)
        link_destroy(sentinels->all[i].link);
    free(sentinels->all);
    *sentinels = (struct sentinels){0};
}
