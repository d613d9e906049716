/* CL.THROTTLE, DEL, and what stock Redis clients send around them. */
#include "api/replies.h"
#include "api/throttle.h"
#include "base/decimal.h"
#include "base/resp_write.h"
#include "protocol/resp.h"

#include <inttypes.h>

#define MAX_QUEUED_BYTES ((size_t)256 << 10)
/* Clients compare this with the features that they want. */
#define REDIS_VERSION "7.0.0"

/* A command being turned into its call. */
struct order {
    struct session *session;
    struct call *call;
    const struct text *words;
    size_t count;
    struct error error;
};

static bool reply(struct order *order, const char *literal)
{
    return call_reply_with(order->session->batch, order->call, text_of(literal), &order->error);
}

/* Takes the buffer. */
static bool reply_with_buffer(struct order *order, struct buffer *buffer)
{
    struct batch *batch = order->session->batch;
    struct text text = {buffer->failed ? NULL : arena_copy(&batch->arena, buffer_text(buffer)),
                        buffer->length};
    buffer_finish(buffer);
    return text.bytes ? call_reply_with(batch, order->call, text, &order->error)
                      : FAIL_NO_MEMORY(&order->error);
}

static bool reply_bulk(struct order *order, struct text text)
{
    struct buffer buffer = {0};
    resp_put_bulk(&buffer, text);
    return reply_with_buffer(order, &buffer);
}

static int64_t seconds_or_never(int64_t duration_us)
{
    return duration_us == RL_NEVER ? -1 : seconds_rounded_up(duration_us);
}

static void encode_throttle(struct batch *batch, const struct call *call, struct buffer *out)
{
    (void)batch;
    struct rl_verdict verdict = rl_step_verdict(call->request.steps);
    buffer_put(out, "*5\r\n");
    resp_put_number(out, ":", !verdict.allowed);
    resp_put_number(out, ":", call->request.steps->bucket.limit.capacity);
    resp_put_number(out, ":", verdict.remaining);
    resp_put_number(out, ":", verdict.allowed ? -1 : seconds_or_never(verdict.retry_after_us));
    resp_put_number(out, ":", seconds_or_never(verdict.reset_after_us));
}

static bool read_number(struct order *order, size_t index, const char *name, int64_t min,
                        int64_t max, int64_t *number)
{
    return decimal_parse_integer(order->words[index], min, max, number) ||
           FAIL(&order->error, "%s must be a whole number from %" PRId64 " to %" PRId64, name, min,
                max);
}

static bool run_throttle(struct order *order)
{
    struct throttle throttle = {.key = order->words[1], .quantity = 1};
    order->call->encode = encode_throttle;
    return read_number(order, 2, "max_burst", 0, RL_MAX_TOKENS - 1, &throttle.max_burst) &&
           read_number(order, 3, "count", 1, RL_MAX_TOKENS, &throttle.count) &&
           read_number(order, 4, "period", 1, RL_MAX_PERIOD / RL_SECOND, &throttle.period_s) &&
           (order->count < 6 ||
            read_number(order, 5, "quantity", 0, RL_MAX_TOKENS, &throttle.quantity)) &&
           decode_throttle(order->session->batch, order->call, &throttle, &order->error);
}

static void encode_deleted(struct batch *batch, const struct call *call, struct buffer *out)
{
    (void)batch;
    int64_t deleted = 0;
    for (size_t i = 0; i < call->item_count; i++)
        deleted += call->items[i].request.steps->known;
    resp_put_number(out, ":", deleted);
}

static bool run_del(struct order *order)
{
    struct batch *batch = order->session->batch;
    struct call *call = order->call;
    call->encode = encode_deleted;
    if (!call_add_parts(batch, call, order->count - 1))
        return FAIL_NO_MEMORY(&order->error);
    for (size_t i = 0; i < call->item_count; i++) {
        if (!decode_throttle_removal(batch, &call->items[i], order->words[i + 1], &order->error))
            return false;
    }
    return true;
}

static bool authenticate(struct order *order, struct text token)
{
    order->call->frame.error_word = "WRONGPASS";
    return session_authenticate(order->session, token, &order->error);
}

/* A user name may come first, and is ignored. */
static bool run_auth(struct order *order)
{
    return authenticate(order, order->words[order->count - 1]) && reply(order, "+OK\r\n");
}

static bool run_hello(struct order *order)
{
    struct session *session = order->session;
    int64_t version = session->resp.version_3 ? 3 : 2;
    if (order->count > 1 && !read_number(order, 1, "the protocol version", 2, 3, &version)) {
        order->call->frame.error_word = "NOPROTO";
        return false;
    }
    for (size_t i = 2; i < order->count; i += 2) {
        bool is_auth = text_is_any_case(order->words[i], "AUTH") && i + 2 < order->count;
        if (!is_auth && !(text_is_any_case(order->words[i], "SETNAME") && i + 1 < order->count))
            return FAIL(&order->error, "HELLO takes a version, AUTH user token, and SETNAME name");
        if (is_auth && !authenticate(order, order->words[++i + 1]))
            return false;
    }
    if (!role_permits(session->role, ROLE_CLIENT, "AUTH TOKEN first", &order->error))
        return false;

    session->resp.version_3 = version == 3;
    struct buffer buffer = {0};
    buffer_printf(&buffer,
                  "%s\r\n$6\r\nserver\r\n$10\r\nratelimitd\r\n$7\r\nversion\r\n$5\r\n" REDIS_VERSION
                  "\r\n$5\r\nproto\r\n:%" PRId64 "\r\n$2\r\nid\r\n:1\r\n$4\r\nmode\r\n$10\r\n"
                  "standalone\r\n$4\r\nrole\r\n$6\r\nmaster\r\n$7\r\nmodules\r\n*0\r\n",
                  version == 3 ? "%7" : "*14", version);
    return reply_with_buffer(order, &buffer);
}

static bool run_ping(struct order *order)
{
    return order->count > 1 ? reply_bulk(order, order->words[1]) : reply(order, "+PONG\r\n");
}

static bool run_select(struct order *order)
{
    return text_is(order->words[1], "0") ? reply(order, "+OK\r\n")
                                         : FAIL(&order->error, "there is only database 0");
}

static bool run_client(struct order *order)
{
    struct text what = order->words[1];
    if (text_is_any_case(what, "SETNAME") || text_is_any_case(what, "SETINFO"))
        return reply(order, "+OK\r\n");
    if (text_is_any_case(what, "GETNAME"))
        return reply(order, order->session->resp.version_3 ? "_\r\n" : "$-1\r\n");
    if (text_is_any_case(what, "ID"))
        return reply(order, ":1\r\n");
    return FAIL(&order->error, "unknown subcommand '%.*s' of CLIENT", TEXT_EXCERPT(what));
}

static bool run_command(struct order *order)
{
    struct text what = order->count > 1 ? order->words[1] : text_of("");
    if (text_is_any_case(what, "COUNT"))
        return reply(order, ":0\r\n");
    bool is_map = text_is_any_case(what, "DOCS") && order->session->resp.version_3;
    return reply(order, is_map ? "%0\r\n" : "*0\r\n");
}

static bool run_info(struct order *order)
{
    return reply_bulk(order, text_of("# Server\r\nredis_version:" REDIS_VERSION "\r\n"
                                     "redis_mode:standalone\r\nratelimitd_version:" VERSION "\r\n"
                                     "\r\n# Persistence\r\nloading:0\r\n"
                                     "\r\n# Replication\r\nrole:master\r\n"));
}

static bool run_quit(struct order *order)
{
    order->session->closing = true;
    return reply(order, "+OK\r\n");
}

/* redis-py wraps a pipeline in MULTI and EXEC unless it is told not to. */

static bool run_multi(struct order *order)
{
    if (order->session->resp.in_multi)
        return FAIL(&order->error, "MULTI calls can not be nested");
    order->session->resp.in_multi = true;
    return reply(order, "+OK\r\n");
}

static bool enqueue(struct order *order, struct text bytes)
{
    struct session *session = order->session;
    struct buffer *queue = &session->resp.queue;
    if (queue->length + bytes.length > MAX_QUEUED_BYTES)
        return FAIL_AS(&order->error, ERROR_TOO_LARGE, "MULTI holds up to 256 KiB of commands");
    if (!buffer_reserve(queue, bytes.length))
        return FAIL_NO_MEMORY(&order->error);
    buffer_put_text(queue, bytes);
    session->api->counters->buffered_bytes += bytes.length;
    session->resp.queued++;
    return reply(order, "+QUEUED\r\n");
}

static bool run_discard(struct order *order)
{
    struct session *session = order->session;
    bool in_multi = session->resp.in_multi;
    session->api->counters->buffered_bytes -= session->resp.queue.length;
    buffer_finish(&session->resp.queue);
    session->resp.in_multi = session->resp.multi_failed = false;
    session->resp.queued = 0;
    return in_multi ? reply(order, "+OK\r\n") : FAIL(&order->error, "MULTI must come first");
}

static bool run_exec(struct order *order)
{
    struct session *session = order->session;
    if (!session->resp.in_multi)
        return run_discard(order);
    if (session->resp.multi_failed) {
        run_discard(order);
        order->call->frame.error_word = "EXECABORT";
        return FAIL(&order->error, "Transaction discarded because of previous errors.");
    }

    struct buffer header = {0};
    resp_put_number(&header, "*", (int64_t)session->resp.queued);
    session->resp.in_multi = false;
    struct command_line line;
    struct text rest = buffer_text(&session->resp.queue);
    while (rest.length > 0 && resp_parse(&rest, &line, &order->error) == PARSE_DONE)
        resp_add_call(session, &line, (struct text){0});
    run_discard(order);
    return reply_with_buffer(order, &header);
}

static const struct command {
    const char *name;
    size_t min_words;
    size_t max_words;
    bool (*run)(struct order *order);
    enum role role;
    bool immediate; /* even inside MULTI */
} commands[] = {
    {"CL.THROTTLE", 5, 6, run_throttle, ROLE_CLIENT, false},
    {"DEL", 2, MAX_ARGUMENTS, run_del, ROLE_CLIENT, false},
    {"PING", 1, 2, run_ping, ROLE_CLIENT, false},
    {"ECHO", 2, 2, run_ping, ROLE_CLIENT, false},
    {"AUTH", 2, 3, run_auth, ROLE_NOBODY, false},
    {"HELLO", 1, 7, run_hello, ROLE_NOBODY, false},
    {"SELECT", 2, 2, run_select, ROLE_CLIENT, false},
    {"CLIENT", 2, MAX_ARGUMENTS, run_client, ROLE_CLIENT, false},
    {"COMMAND", 1, MAX_ARGUMENTS, run_command, ROLE_CLIENT, false},
    {"INFO", 1, MAX_ARGUMENTS, run_info, ROLE_CLIENT, false},
    {"QUIT", 1, 1, run_quit, ROLE_NOBODY, true},
    {"MULTI", 1, 1, run_multi, ROLE_CLIENT, true},
    {"EXEC", 1, 1, run_exec, ROLE_CLIENT, true},
    {"DISCARD", 1, 1, run_discard, ROLE_CLIENT, true},
};

static const struct command *command_named(struct text name)
{
    for (size_t i = 0; i < LENGTH_OF(commands); i++) {
        if (text_is_any_case(name, commands[i].name))
            return &commands[i];
    }
    return NULL;
}

bool resp_is_command(struct text line)
{
    return command_named(text_trim(text_split(&line, ' '))) != NULL;
}

static bool run(struct order *order, struct text bytes)
{
    const struct command *command = command_named(order->words[0]);
    if (!command)
        return FAIL_AS(&order->error, ERROR_NOT_FOUND,
                       "unknown command '%.*s': this is ratelimitd, which has CL.THROTTLE and DEL",
                       TEXT_EXCERPT(order->words[0]));
    if (order->count < command->min_words || order->count > command->max_words)
        return FAIL(&order->error, "wrong number of arguments for '%s'%s", command->name,
                    command->run == run_throttle ? ": key max_burst count period [quantity]" : "");
    if (!role_permits(order->session->role, command->role, "AUTH TOKEN first", &order->error))
        return false;
    if (order->session->resp.in_multi && !command->immediate)
        return enqueue(order, bytes);
    return command->run(order);
}

void resp_add_call(struct session *session, const struct command_line *line, struct text bytes)
{
    struct order order;
    order.session = session;
    order.call = session_add_call(session);
    order.words = line->words;
    order.count = line->count;
    if (order.call && !run(&order, bytes)) {
        call_fail(session->batch, order.call, &order.error);
        session->resp.multi_failed = session->resp.in_multi;
    }
}
