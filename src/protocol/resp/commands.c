#include "protocol/resp/commands.h"

#include "api/replies.h"
#include "api/request.h"
#include "base/decimal.h"
#include "base/resp_write.h"
#include "core/kinds/bucket.h"

#include <inttypes.h>
#include <stdlib.h>

#define MAX_QUEUED_BYTES ((size_t)256 << 10)
/* Clients compare this with the features that they want. */
#define REDIS_VERSION "7.0.0"

/* A command being turned into its call. */
struct invocation {
    struct session *session;
    struct resp_state *state;
    struct call *call;
    const struct text *words;
    size_t count;
    struct error error;
};

static bool reply(struct invocation *invocation, const char *literal)
{
    return call_reply_with(invocation->session->batch, invocation->call, text_of(literal),
                           &invocation->error);
}

/* Takes the buffer. */
static bool reply_with_buffer(struct invocation *invocation, struct buffer *buffer)
{
    struct batch *batch = invocation->session->batch;
    struct text text = {buffer->failed ? NULL : arena_copy(&batch->arena, buffer_text(buffer)),
                        buffer->length};
    buffer_finish(buffer);
    return text.bytes ? call_reply_with(batch, invocation->call, text, &invocation->error)
                      : FAIL_NO_MEMORY(&invocation->error);
}

static bool reply_bulk(struct invocation *invocation, struct text text)
{
    struct buffer buffer = {0};
    resp_put_bulk(&buffer, text);
    return reply_with_buffer(invocation, &buffer);
}

static int64_t seconds_or_never(int64_t duration_us)
{
    return duration_us == RL_NEVER ? -1 : seconds_rounded_up(duration_us);
}

static void encode_throttle(struct batch *batch, const struct call *call, struct buffer *out)
{
    (void)batch;
    const struct outcome *outcome = call_outcome(call);
    buffer_put(out, "*5\r\n");
    resp_put_number(out, ":", !outcome->allowed);
    resp_put_number(out, ":", outcome->limit.capacity);
    resp_put_number(out, ":", outcome->state.remaining);
    resp_put_number(out, ":", outcome->allowed ? -1 : seconds_or_never(outcome->wait_us));
    resp_put_number(out, ":", seconds_or_never(outcome->state.reset_after_us));
}

static bool read_number(struct invocation *invocation, size_t index, const char *name, int64_t min,
                        int64_t max, int64_t *number)
{
    return decimal_parse_integer(invocation->words[index], min, max, number) ||
           FAIL(&invocation->error, "%s must be a whole number from %" PRId64 " to %" PRId64, name,
                min, max);
}

/* Asks for the action on the bucket that the key alone names. */
static bool ask(struct invocation *invocation, struct call *call, enum action action,
                struct request_item item)
{
    struct batch *batch = invocation->session->batch;
    if (item.user.length < 1 || item.user.length > RL_MAX_KEY_BYTES)
        return FAIL(&invocation->error, "key must be 1 to 1,024 bytes long");
    item.policy = &batch->api->unnamed[UNNAMED_THROTTLE];
    return call_ask(batch, call, &(struct request){action, &item, 1}, &invocation->error);
}

static bool run_throttle(struct invocation *invocation)
{
    int64_t max_burst;
    int64_t count;
    int64_t period_s;
    int64_t quantity = 1;
    if (!read_number(invocation, 2, "max_burst", 0, RL_MAX_TOKENS - 1, &max_burst) ||
        !read_number(invocation, 3, "count", 1, RL_MAX_TOKENS, &count) ||
        !read_number(invocation, 4, "period", 1, RL_MAX_PERIOD / RL_SECOND, &period_s))
        return false;
    if (invocation->count > 5 &&
        !read_number(invocation, 5, "quantity", -RL_MAX_TOKENS, RL_MAX_TOKENS, &quantity))
        return false;

    struct limit asked = bucket_limit(max_burst + 1, count, 0, period_s * RL_SECOND);
    const struct limit *limit =
        batch_keep_limit(invocation->session->batch, &asked, &invocation->error);
    if (!limit)
        return false;
    enum action action = quantity > 0 ? ACTION_CHECK : quantity < 0 ? ACTION_REFUND : ACTION_PEEK;
    invocation->call->encode = encode_throttle;
    return ask(invocation, invocation->call, action,
               (struct request_item){NULL, invocation->words[1], llabs(quantity), limit});
}

static void encode_deleted(struct batch *batch, const struct call *call, struct buffer *out)
{
    (void)batch;
    int64_t deleted = 0;
    for (const struct call *item = call->items; item; item = item->next)
        deleted += call_outcome(item)->was_known;
    resp_put_number(out, ":", deleted);
}

static bool run_del(struct invocation *invocation)
{
    invocation->call->encode = encode_deleted;
    invocation->call->fails_with_items = true;
    struct call *item = NULL;
    for (size_t i = 1; i < invocation->count; i++) {
        item = batch_add_item(invocation->session->batch, invocation->call, item);
        if (!item)
            return FAIL_NO_MEMORY(&invocation->error);
        if (!ask(invocation, item, ACTION_REMOVE,
                 (struct request_item){.user = invocation->words[i]}))
            return false;
    }
    return true;
}

static bool authenticate(struct invocation *invocation, struct text token)
{
    invocation->call->frame = "WRONGPASS";
    return session_authenticate(invocation->session, token, &invocation->error);
}

/* A user name may come first, and is ignored. */
static bool run_auth(struct invocation *invocation)
{
    return authenticate(invocation, invocation->words[invocation->count - 1]) &&
           reply(invocation, "+OK\r\n");
}

static bool run_hello(struct invocation *invocation)
{
    struct session *session = invocation->session;
    int64_t version = invocation->state->version_3 ? 3 : 2;
    if (invocation->count > 1 &&
        !read_number(invocation, 1, "the protocol version", 2, 3, &version)) {
        invocation->call->frame = "NOPROTO";
        return false;
    }
    for (size_t i = 2; i < invocation->count; i += 2) {
        bool is_auth = text_is_any_case(invocation->words[i], "AUTH") && i + 2 < invocation->count;
        if (!is_auth &&
            !(text_is_any_case(invocation->words[i], "SETNAME") && i + 1 < invocation->count))
            return FAIL(&invocation->error,
                        "HELLO takes a version, AUTH user token, and SETNAME name");
        if (is_auth && !authenticate(invocation, invocation->words[++i + 1]))
            return false;
    }
    if (!role_permits(session->role, ROLE_CLIENT, "AUTH TOKEN first", &invocation->error))
        return false;

    invocation->state->version_3 = version == 3;
    struct buffer buffer = {0};
    buffer_printf(&buffer,
                  "%s\r\n$6\r\nserver\r\n$10\r\nratelimitd\r\n$7\r\nversion\r\n$5\r\n" REDIS_VERSION
                  "\r\n$5\r\nproto\r\n:%" PRId64 "\r\n$2\r\nid\r\n:1\r\n$4\r\nmode\r\n$10\r\n"
                  "standalone\r\n$4\r\nrole\r\n$6\r\nmaster\r\n$7\r\nmodules\r\n*0\r\n",
                  version == 3 ? "%7" : "*14", version);
    return reply_with_buffer(invocation, &buffer);
}

static bool run_ping(struct invocation *invocation)
{
    return invocation->count > 1 ? reply_bulk(invocation, invocation->words[1])
                                 : reply(invocation, "+PONG\r\n");
}

static bool run_select(struct invocation *invocation)
{
    return text_is(invocation->words[1], "0")
               ? reply(invocation, "+OK\r\n")
               : FAIL(&invocation->error, "there is only database 0");
}

static bool run_client(struct invocation *invocation)
{
    struct text what = invocation->words[1];
    if (text_is_any_case(what, "SETNAME") || text_is_any_case(what, "SETINFO"))
        return reply(invocation, "+OK\r\n");
    if (text_is_any_case(what, "GETNAME"))
        return reply(invocation, invocation->state->version_3 ? "_\r\n" : "$-1\r\n");
    if (text_is_any_case(what, "ID"))
        return reply(invocation, ":1\r\n");
    return FAIL(&invocation->error, "unknown subcommand '%.*s' of CLIENT", TEXT_EXCERPT(what));
}

static bool run_command(struct invocation *invocation)
{
    struct text what = invocation->count > 1 ? invocation->words[1] : text_of("");
    if (text_is_any_case(what, "COUNT"))
        return reply(invocation, ":0\r\n");
    bool is_map = text_is_any_case(what, "DOCS") && invocation->state->version_3;
    return reply(invocation, is_map ? "%0\r\n" : "*0\r\n");
}

static bool run_info(struct invocation *invocation)
{
    return reply_bulk(invocation,
                      text_of("# Server\r\nredis_version:" REDIS_VERSION "\r\n"
                              "redis_mode:standalone\r\nratelimitd_version:" VERSION "\r\n"
                              "\r\n# Persistence\r\nloading:0\r\n"
                              "\r\n# Replication\r\nrole:master\r\n"));
}

static bool run_quit(struct invocation *invocation)
{
    invocation->session->closing = true;
    return reply(invocation, "+OK\r\n");
}

/* redis-py wraps a pipeline in MULTI and EXEC unless it is told not to. */

static bool run_multi(struct invocation *invocation)
{
    if (invocation->state->in_multi)
        return FAIL(&invocation->error, "MULTI calls can not be nested");
    invocation->state->in_multi = true;
    return reply(invocation, "+OK\r\n");
}

static bool enqueue(struct invocation *invocation, struct text bytes)
{
    struct session *session = invocation->session;
    struct buffer *queue = &invocation->state->queue;
    if (queue->length + bytes.length > MAX_QUEUED_BYTES)
        return FAIL_AS(&invocation->error, ERROR_TOO_LARGE,
                       "MULTI holds up to 256 KiB of commands");
    if (!buffer_reserve(queue, bytes.length))
        return FAIL_NO_MEMORY(&invocation->error);
    buffer_put_text(queue, bytes);
    session->api->counters->buffered_bytes += bytes.length;
    invocation->state->queued++;
    return reply(invocation, "+QUEUED\r\n");
}

void resp_discard_queue(struct session *session)
{
    struct resp_state *state = session->state;
    session->api->counters->buffered_bytes -= state->queue.length;
    buffer_finish(&state->queue);
    state->in_multi = state->multi_failed = false;
    state->queued = 0;
}

static bool run_discard(struct invocation *invocation)
{
    bool in_multi = invocation->state->in_multi;
    resp_discard_queue(invocation->session);
    return in_multi ? reply(invocation, "+OK\r\n")
                    : FAIL(&invocation->error, "MULTI must come first");
}

static bool run_exec(struct invocation *invocation)
{
    struct session *session = invocation->session;
    if (!invocation->state->in_multi)
        return run_discard(invocation);
    if (invocation->state->multi_failed) {
        run_discard(invocation);
        invocation->call->frame = "EXECABORT";
        return FAIL(&invocation->error, "Transaction discarded because of previous errors.");
    }

    struct buffer header = {0};
    resp_put_number(&header, "*", (int64_t)invocation->state->queued);
    invocation->state->in_multi = false;
    struct command_line line;
    struct text rest = buffer_text(&invocation->state->queue);
    while (rest.length > 0 && resp_parse(&rest, &line, &invocation->error) == PARSE_DONE)
        resp_add_call(session, &line, (struct text){0});
    run_discard(invocation);
    return reply_with_buffer(invocation, &header);
}

static const struct command {
    const char *name;
    size_t min_words;
    size_t max_words;
    bool (*run)(struct invocation *invocation);
    enum role role;
    bool immediate; /* even inside MULTI */
} commands[] = {
    {"CL.THROTTLE", 5, 6, run_throttle, ROLE_CLIENT, false},
    {"DEL", 2, MAX_ARGUMENTS, run_del, ROLE_CLIENT, false},
    {"UNLINK", 2, MAX_ARGUMENTS, run_del, ROLE_CLIENT, false},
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

static bool run(struct invocation *invocation, struct text bytes)
{
    const struct command *command = command_named(invocation->words[0]);
    if (!command)
        return FAIL_AS(&invocation->error, ERROR_NOT_FOUND,
                       "unknown command '%.*s': this is ratelimitd, which has CL.THROTTLE and DEL",
                       TEXT_EXCERPT(invocation->words[0]));
    if (invocation->count < command->min_words || invocation->count > command->max_words)
        return FAIL(&invocation->error, "wrong number of arguments for '%s'%s", command->name,
                    command->run == run_throttle ? ": key max_burst count period [quantity]" : "");
    if (!role_permits(invocation->session->role, command->role, "AUTH TOKEN first",
                      &invocation->error))
        return false;
    if (invocation->state->in_multi && !command->immediate)
        return enqueue(invocation, bytes);
    return command->run(invocation);
}

void resp_add_call(struct session *session, const struct command_line *line, struct text bytes)
{
    struct invocation invocation;
    invocation.session = session;
    invocation.state = session->state;
    invocation.call = session_add_call(session, 0);
    invocation.words = line->words;
    invocation.count = line->count;
    if (invocation.call && !run(&invocation, bytes)) {
        call_fail(session->batch, invocation.call, &invocation.error);
        invocation.state->multi_failed = invocation.state->in_multi;
    }
}
