/* HTTP: takes a request from its first byte to a call, refusing as early as it can. */
#include "protocol/http/reply.h"
#include "protocol/http/route.h"

#define MAX_REPLAY_BYTES ((size_t)64 << 20)

static bool wait_for_more(struct session *session)
{
    if (session->channel->input_ended)
        session_reject(session, &(struct error){ERROR_INVALID_REQUEST,
                                                "the connection ended inside a request"});
    return false;
}

static bool wait_for_head(struct session *session)
{
    struct channel *channel = session->channel;
    struct http_head head;
    struct error error;
    if (!channel->trusted && channel->input_length >= UNTRUSTED_BYTES) {
        channel->trusted = http_describe(session->state, channel->input, &head, &error) &&
                           http_is_trusted(session, &head);
        if (!channel->trusted)
            return session_reject(session, &(struct error){ERROR_HEADERS_TOO_LARGE,
                                                           "no valid token came within 8 KiB"});
    }
    return wait_for_more(session);
}

static bool check_size(const struct http_parser *parser, struct error *error)
{
    size_t bound = parser->max_body_bytes;
    /* The second allows for chunks' framing, unless they are mostly that. */
    if (parser->body_length <= bound && parser->parsed - parser->head_length <= 2 * bound)
        return true;
    if (bound < MAX_REQUEST_BYTES)
        return FAIL_AS(error, ERROR_TOO_LARGE, "without a token, a body must be small");
    return FAIL_AS(error, ERROR_TOO_LARGE, "the body is over %zu MiB", bound >> 20);
}

static bool admit(struct session *session, const struct http_head *head, struct route *route,
                  struct error *error)
{
    struct channel *channel = session->channel;
    struct http_parser *parser = session->state;
    channel->trusted = channel->trusted || http_is_trusted(session, head);
    bool routed = http_route(session, head, route, error);

    /* The body of a refused request is read only while that is cheaper than a new connection. */
    channel->long_request = routed && route->operation == OPERATION_REPLAY;
    parser->max_body_bytes = channel->long_request ? MAX_REPLAY_BYTES : MAX_REQUEST_BYTES;
    if (!routed || !channel->trusted)
        parser->max_body_bytes = UNTRUSTED_BYTES / 2;
    return routed && check_size(parser, error);
}

static bool wait_for_body(struct session *session, const struct http_head *head)
{
    struct call *call =
        head->expects_continue ? session_add_call(session, sizeof(struct http_frame)) : NULL;
    if (call)
        *(struct http_frame *)call->frame = (struct http_frame){.is_continue = true};
    return wait_for_more(session);
}

/* If the request was not admitted, `error` says why. */
static bool add_call(struct session *session, const struct http_head *head,
                     const struct route *route, bool admitted, struct error *error)
{
    struct channel *channel = session->channel;
    struct http_parser *parser = session->state;
    struct call *call = session_add_call(session, sizeof(struct http_frame));
    if (!call)
        return false;
    struct text body = {channel->input + parser->head_length, parser->body_length};
    channel_consume(channel, parser->parsed);
    session->closing |= !parser->keep_alive || (channel->stopping && channel->input_length == 0);
    *(struct http_frame *)call->frame = (struct http_frame){
        .extra_headers = route->extra_headers,
        .keeps_open = !session->closing,
        .says_keep_alive = head->is_version_1_0,
        .has_no_body = head->method == HTTP_HEAD,
    };
    if (!admitted || !http_decode(session, head, route, body, call, error))
        call_fail(session->batch, call, error);

    http_parser_reset(parser);
    channel->long_request = false;
    return true;
}

static bool reject(struct session *session, const struct error *error)
{
    const struct http_parser *parser = session->state;
    struct call *call = session_add_call(session, sizeof(struct http_frame));
    if (call) {
        *(struct http_frame *)call->frame =
            (struct http_frame){.has_no_body = parser->llhttp.method == HTTP_HEAD};
        call_fail(session->batch, call, error);
    }
    session->closing = true;
    return false;
}

static bool read_request(struct session *session)
{
    session->batch->detail = DETAIL_GROWTH; /* for the RateLimit header */
    struct channel *channel = session->channel;
    struct http_parser *parser = session->state;
    struct error error;
    /* Some clients end a body with a newline that its length does not count. */
    if (parser->parsed == 0 && is_space(*channel->input)) {
        channel_consume(channel, 1);
        return true;
    }
    enum parse_status status =
        http_parse_head(parser, channel->input, channel->input_length, &error);
    if (status == PARSE_NEED_MORE)
        return wait_for_head(session);
    if (status == PARSE_DONE)
        status = http_parse_body(parser, channel->input, channel->input_length, &error);
    if (status == PARSE_NEED_MORE && parser->max_body_bytes > 0 && check_size(parser, &error))
        return wait_for_more(session);

    /* When the head is whole and, if the body comes later, again under the settings of then. */
    struct http_head head;
    struct route route;
    if (status == PARSE_FAILED || !http_describe(parser, channel->input, &head, &error))
        return reject(session, &error);
    bool admitted = admit(session, &head, &route, &error);
    if (status == PARSE_NEED_MORE) {
        struct error too_large;
        if (admitted || (!head.expects_continue && check_size(parser, &too_large)))
            return wait_for_body(session, &head);
        session->closing = true;
    }
    return add_call(session, &head, &route, admitted, &error);
}

static bool recognises(struct text line)
{
    return memmem(line.bytes, line.length, " HTTP/", strlen(" HTTP/")) != NULL;
}

const struct dialect http_dialect = {
    .first_bytes = (const char[]){TLS_HANDSHAKE_BYTE, '\0'}, /* to be told that it is not TLS */
    .recognises = recognises,
    .state_size = sizeof(struct http_parser),
    .max_batches = 1,
    .read = read_request,
    .write = http_reply_write,
};
