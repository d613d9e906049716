#include "protocol/session.h"

#include "protocol/resp.h"

#include <stdlib.h>

#define TLS_HANDSHAKE_BYTE 0x16

struct call *session_add_call(struct session *session)
{
    struct call *call = batch_add(session->batch);
    session->closing |= !call;
    return call;
}

bool session_reject(struct session *session, const struct error *error)
{
    struct call *call = session_add_call(session);
    if (call)
        call_fail(session->batch, call, error);
    session->closing = true;
    return false;
}

bool session_authenticate(struct session *session, struct text token, struct error *error)
{
    const struct settings *settings = session->batch->settings;
    session->token = settings_fingerprint(settings, token);
    session->role = settings_role(settings, &session->token);
    session->channel->trusted |= session->role != ROLE_NOBODY;
    return session->role != ROLE_NOBODY ||
           FAIL_AS(error, ERROR_UNAUTHORIZED, "that is neither the client nor the admin token");
}

bool session_find_line(struct session *session, struct text *line)
{
    struct text input = channel_input(session->channel);
    const char *newline =
        memchr(input.bytes + session->searched, '\n', input.length - session->searched);
    bool found = newline || session->channel->input_ended;
    session->searched = found ? 0 : input.length;
    *line = newline ? text_between(input.bytes, newline + 1) : input;
    return found;
}

static void encode_text(struct batch *batch, const struct call *call, struct buffer *out)
{
    (void)batch;
    buffer_put_text(out, *(const struct text *)call->data);
}

bool call_reply_with(struct batch *batch, struct call *call, struct text text, struct error *error)
{
    call->data = arena_allocate(&batch->arena, sizeof(text));
    if (!call->data)
        return FAIL_NO_MEMORY(error);
    *(struct text *)call->data = text;
    call->encode = encode_text;
    return true;
}

/* Anything that a browser can be made to send must come out as HTTP, where it meets the checks on
 * Origin and Host, and never as lines. */
static const struct dialect *recognise(struct session *session)
{
    struct channel *channel = session->channel;
    while (channel->input_length > 0 && is_space(*channel->input))
        channel_consume(channel, 1);
    if (channel->input_length == 0)
        return NULL;
    if (*channel->input == TLS_HANDSHAKE_BYTE) {
        session_reject(session, &(struct error){ERROR_INVALID_REQUEST, "this port has no TLS"});
        return &http_dialect;
    }
    if (*channel->input == '*')
        return &resp_dialect;
    if (strchr("{[\xEF", *channel->input))
        return &lines_dialect;

    struct text line;
    bool whole = session_find_line(session, &line);
    if (!whole && line.length < UNTRUSTED_BYTES)
        return NULL;
    session->searched = 0;
    if (!whole || memmem(line.bytes, line.length, " HTTP/", strlen(" HTTP/")))
        return &http_dialect;
    return resp_is_command(line) ? &resp_dialect : &lines_dialect;
}

static bool open_batch(struct session *session)
{
    struct channel *channel = session->channel;
    session->batch = batch_open(session->api, channel->worker, channel->waker, channel->now_us);
    session->role = settings_role(session->api->settings, &session->token);
    return session->batch != NULL;
}

static void read_requests(struct session *session)
{
    session->has_more = false;
    if (!session->dialect)
        session->dialect = recognise(session);
    while (session->dialect && !session->closing && session->channel->input_length > 0) {
        /* A stranger gets one reply at a time, so that little can pile up unread. */
        session->has_more = batch_is_full(session->batch) ||
                            (!session->channel->trusted && session->batch->call_count > 0);
        if (session->has_more || !session->dialect->read(session))
            break;
    }
}

static void write_replies(struct session *session)
{
    for (const struct call *call = session->batch->calls; call; call = call->next)
        session->dialect->write(session, call, session->channel->output);
    batch_close(session->batch);
    session->batch = NULL;
}

static enum turn serve(void *argument)
{
    struct session *session = argument;
    if (!session->batch) {
        if (!open_batch(session))
            return TURN_CLOSE;
        read_requests(session);
    }
    if (!batch_run(session->batch))
        return TURN_WAIT;
    write_replies(session);
    if (session->closing)
        return TURN_CLOSE;
    return session->has_more ? TURN_AGAIN : TURN_READ;
}

static void refuse(void *argument, const struct error *error)
{
    struct session *session = argument;
    if (!open_batch(session))
        return;
    if (!session->dialect)
        session->dialect = &http_dialect;
    session_reject(session, error);
    write_replies(session);
}

static void *open_session(struct protocol *protocol, struct channel *channel)
{
    struct session *session = calloc(1, sizeof(*session));
    if (session) {
        session->api = CONTAINER_OF(protocol, struct sessions, protocol)->api;
        session->channel = channel;
        channel->trusted = session->api->settings->auth != AUTH_TOKENS;
    }
    return session;
}

static void close_session(void *argument)
{
    struct session *session = argument;
    session->api->counters->buffered_bytes -= session->resp.queue.length;
    buffer_finish(&session->resp.queue);
    free(session);
}

void sessions_init(struct sessions *sessions, struct api *api)
{
    *sessions = (struct sessions){{open_session, serve, refuse, close_session}, api};
}
