#include "store/redis/checkup.h"

#include "base/decimal.h"
#include "base/log.h"

#include <sys/param.h>

#define NOT_A_PRIMARY "it is not a primary"
#define LINK_OF(call, member) CONTAINER_OF(call, struct link, checkup.member)

/* Returns whether the reply is one to go on with. */
static bool insist(struct link *link, const redisReply *reply)
{
    if (!reply || reply->type != REDIS_REPLY_ERROR)
        return reply != NULL;
    snprintf(link->checkup.server_error, sizeof(link->checkup.server_error), "%s", reply->str);
    link->complaint = link->checkup.server_error;
    return false;
}

/* A Sentinel may need no login, and then knows none of the primary's users. */
static void on_login(struct link_call *call, const redisReply *reply)
{
    struct link *link = LINK_OF(call, login);
    if (link->is_sentinel || insist(link, reply))
        return;
    /* The first of these errors quotes the password. */
    if (reply_mentions(reply, "unknown command") || reply_mentions(reply, "number of arguments"))
        link->complaint = "it must be Redis 6 or later, with AUTH";
}

static void on_select(struct link_call *call, const redisReply *reply)
{
    insist(LINK_OF(call, select), reply);
}

static void on_info(struct link_call *call, const redisReply *reply)
{
    struct link *link = LINK_OF(call, info);
    struct checkup *checkup = &link->checkup;
    if (!insist(link, reply))
        return;
    checkup->is_cluster = reply_mentions(reply, "\ncluster_enabled:1");
    checkup->is_replica = !checkup->is_cluster && reply_mentions(reply, "\nrole:slave");
    checkup->is_loading = reply_mentions(reply, "\nloading:1");
    if (reply_mentions(reply, "_mode:sentinel") != link->is_sentinel)
        link->complaint = link->is_sentinel ? "it is not a Sentinel"
                                            : "it is a Sentinel, which belongs in store.sentinels";
    else if (link->is_sentinel)
        link_come_up(link);
    else if (checkup->is_replica)
        link->complaint = NOT_A_PRIMARY;
    else if (reply_mentions(reply, "\nmaxmemory_policy:") &&
             !reply_mentions(reply, "\nmaxmemory_policy:noeviction") &&
             !reply_mentions(reply, "\nmaxmemory:0\r"))
        log_line(LOG_WARNING,
                 "Redis at %s:%u may evict buckets, which refills them: set its maxmemory-policy "
                 "to noeviction",
                 link->address.host, link->address.port);
}

/* The server read its clock at some time between the call and the reply. The offset moves only as
 * far as that proves it wrong, so a slow reply does not disturb it. */
static void on_time(struct link_call *call, const redisReply *reply)
{
    struct link *link = LINK_OF(call, time);
    int64_t seconds;
    int64_t micros;
    if (!reply || (link->state == LINK_GREETING && !insist(link, reply)))
        return;
    if (reply->elements == 2 &&
        decimal_parse_integer(reply_text(reply->element[0]), 0, INT64_C(1) << 36, &seconds) &&
        decimal_parse_integer(reply_text(reply->element[1]), 0, RL_SECOND, &micros)) {
        int64_t server_us = seconds * RL_SECOND + micros;
        int64_t least_us = server_us - context_now_us(link->context);
        int64_t *offset_us = &link->checkup.clock_offset_us;
        *offset_us = MIN(MAX(*offset_us, least_us), server_us - call->sent_us);
    }
    if (link->state == LINK_GREETING)
        link_come_up(link);
}

static void on_probe(struct link_call *call, const redisReply *reply)
{
    struct link *link = LINK_OF(call, probe);
    struct text text = reply_text(reply);
    if (!reply)
        return;
    /* A slot that is moving says nothing against its server. */
    bool is_refused = reply->type == REDIS_REPLY_ERROR && !text_starts_with(text, "MOVED") &&
                      !text_starts_with(text, "ASK");
    link->checkup.is_loading = text_starts_with(text, "LOADING");
    if (link->checkup.takes_writes == is_refused)
        event_active(link->context->link_changed, 0, 0);
    link->checkup.takes_writes = !is_refused;
    if (reply_mentions(reply, "READONLY"))
        link->complaint = NOT_A_PRIMARY;
    else if (is_refused && !link->checkup.is_loading)
        link_note_refusal(link, text);
}

/* Not by HELLO, which Redis 6.0 refuses to a user who has no permission for it. */
void checkup_greet(struct link *link)
{
    const struct redis_options *redis = &link->context->redis;
    struct checkup *checkup = &link->checkup;
    *checkup = (struct checkup){
        .clock_offset_us = checkup->clock_offset_us,
        .is_replica = checkup->is_replica,
        .login.answered = on_login,
        .select.answered = on_select,
        .info.answered = on_info,
        .time.answered = on_time,
        .probe.answered = on_probe,
    };
    const char *username = redis->username ? redis->username : "default";
    char database[NUMBER_ROOM];
    snprintf(database, sizeof(database), "%lld", (long long)redis->database);
    if (redis->password)
        link_send(link, &checkup->login, (const char *[]){"AUTH", username, redis->password, NULL});
    if (redis->database && !link->is_sentinel)
        link_send(link, &checkup->select, (const char *[]){"SELECT", database, NULL});
    link_send(link, &checkup->info, (const char *[]){"INFO", NULL});
    if (!link->is_sentinel)
        link_send(link, &checkup->time, (const char *[]){"TIME", NULL});
}

void checkup_read_clock(struct link *link, int64_t now_us)
{
    if (link->state == LINK_UP && checkup_is_due(&link->checkup.time, now_us))
        link_send(link, &link->checkup.time, (const char *[]){"TIME", NULL});
}

/* From a script, so that it is refused whenever a commit would be. No bucket has this key. */
void checkup_probe(struct link *link)
{
    char key[MAX_PREFIX_BYTES + NUMBER_ROOM];
    snprintf(key, sizeof(key), "%s{%u}", link->context->redis.prefix, link->checkup.probe_tag);
    link_send(
        link, &link->checkup.probe,
        (const char *[]){"EVAL", "return redis.call('SET', KEYS[1], '', 'XX')", "1", key, NULL});
}
