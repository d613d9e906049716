#include "protocol/http/route.h"

#include "api/replay_job.h"
#include "protocol/http/gate.h"
#include "protocol/http/query.h"
#include "protocol/http/reply.h"

#define OPERATION_PREFIX "/v1/"
#define GATE_PREFIX "/v1/gate/"

#define READ_HEADERS                                                                               \
    "Cache-Control: no-store\r\n"                                                                  \
    "X-Content-Type-Options: nosniff\r\n"                                                          \
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; "           \
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "                     \
    "frame-ancestors 'none'\r\n"

static bool is_read(const struct http_head *head)
{
    return head->method == HTTP_GET || head->method == HTTP_HEAD;
}

static enum role role_of(const struct settings *settings, const struct http_head *head)
{
    struct fingerprint token = {0};
    struct text credentials = head->authorization;
    if (settings->access.auth == AUTH_TOKENS &&
        text_is_any_case(text_split(&credentials, ' '), "Bearer"))
        token = fingerprint_of(&settings->seed, text_trim(credentials));
    return access_role(&settings->access, &token);
}

static bool may_call_gates(const struct session *session)
{
    const struct peer *peer = &session->channel->peer;
    return peer->on_unix_socket ||
           networks_contain(session->batch->settings->gate_callers, &peer->address);
}

bool http_is_trusted(const struct session *session, const struct http_head *head)
{
    return text_starts_with(head->path, GATE_PREFIX)
               ? may_call_gates(session)
               : role_of(session->batch->settings, head) != ROLE_NOBODY;
}

static bool names_loopback(struct text authority)
{
    static const char suffix[] = ".localhost";
    struct text host;
    struct text port;
    struct in6_addr address;
    if (!split_host_port(authority, &host, &port))
        return false;
    if (ip_parse(host, &address))
        return ip_is_loopback(&address) || IN6_IS_ADDR_UNSPECIFIED(&address);
    return text_is_any_case(host, suffix + 1) ||
           (host.length > strlen(suffix) &&
            text_is_any_case(text_after(host, host.length - strlen(suffix)), suffix));
}

static bool is_same_origin(const struct http_head *head)
{
    struct text origin = head->origin;
    return (text_skip_prefix(&origin, "http://") || text_skip_prefix(&origin, "https://")) &&
           head->host.bytes && origin.length == head->host.length &&
           strncasecmp(origin.bytes, head->host.bytes, origin.length) == 0;
}

/* A web page shows itself by its Origin or, once it has pointed its own name here, by its Host. */
static bool keep_out_web_pages(const struct session *session, const struct http_head *head,
                               struct error *error)
{
    if (head->origin.bytes && !is_same_origin(head))
        return FAIL_AS(error, ERROR_FORBIDDEN, "requests from another Origin are refused");
    if (session->batch->settings->access.auth == AUTH_UNSET && head->host.length > 0 &&
        !session->channel->peer.on_unix_socket && !names_loopback(head->host))
        return FAIL_AS(error, ERROR_FORBIDDEN,
                       "while auth is unset, Host must be localhost or a loopback address, not "
                       "\"%.*s\"",
                       TEXT_EXCERPT(head->host));
    return true;
}

static bool route_to_gate(const struct session *session, struct text rest, struct route *route,
                          struct error *error)
{
    if (!may_call_gates(session))
        return FAIL_AS(error, ERROR_FORBIDDEN, "this address is not among gate_callers");
    struct text name = text_split(&rest, '/');
    route->gate = settings_gate(session->batch->settings, name);
    return route->gate ||
           FAIL_AS(error, ERROR_NOT_FOUND, "no gate is named \"%.*s\"", TEXT_EXCERPT(name));
}

static bool refuse_path(struct text path, struct error *error)
{
    error_set(error, ERROR_NOT_FOUND, "no route is \"%.*s\"; the routes are ", TEXT_EXCERPT(path));
    for (size_t i = 0; i < operation_count; i++)
        error_append(error, OPERATION_PREFIX "%s, ", operations[i].name);
    error_append(error, GATE_PREFIX "NAME");
    for (size_t i = 0; i < page_count; i++)
        error_append(error, ", %s", pages[i].path);
    return false;
}

static bool check_method(const struct http_head *head, struct route *route, struct error *error)
{
    bool takes_post = route->operation != NULL;
    bool takes_get = !takes_post || route->operation->answers_get;
    route->extra_headers = is_read(head) ? READ_HEADERS : NULL;
    if (is_read(head) ? takes_get : takes_post && head->method == HTTP_POST)
        return true;
    route->extra_headers = !takes_get   ? "Allow: POST\r\n"
                           : takes_post ? "Allow: GET, HEAD, POST\r\n"
                                        : "Allow: GET, HEAD\r\n";
    return FAIL_AS(error, ERROR_METHOD_NOT_ALLOWED, "%.*s takes %s", TEXT_EXCERPT(head->path),
                   takes_post ? "POST with a JSON body, as curl -d sends" : "GET");
}

bool http_route(struct session *session, const struct http_head *head, struct route *route,
                struct error *error)
{
    *route = (struct route){0};
    struct text rest = head->path;
    if (text_skip_prefix(&rest, GATE_PREFIX))
        return route_to_gate(session, rest, route, error);
    if (!keep_out_web_pages(session, head, error))
        return false;

    if (text_skip_prefix(&rest, OPERATION_PREFIX))
        route->operation = operation_named(rest);
    else
        route->page = page_at(rest);
    if (!route->operation && !route->page)
        return refuse_path(head->path, error);
    return check_method(head, route, error) &&
           role_permits(role_of(session->batch->settings, head),
                        route->page ? route->page->role : route->operation->role,
                        "the header Authorization: Bearer TOKEN", error);
}

bool http_decode(struct session *session, const struct http_head *head, const struct route *route,
                 struct text body, struct call *call, struct error *error)
{
    struct batch *batch = session->batch;
    struct http_frame *frame = call->frame;
    if (route->gate) {
        frame->deny_status = route->gate->deny_status;
        return gate_decode(route->gate, head, batch, call, error);
    }
    if (route->page) {
        frame->content_type = route->page->content_type;
        return page_decode(route->page, batch, call, error);
    }
    if (!is_read(head) && head->query.length > 0)
        return FAIL(error, "a POST takes its fields in the JSON body, not in the query");
    if (is_read(head) && body.length > 0)
        return FAIL(error, "a GET takes its fields in the query, not in a body");
    if (route->operation == OPERATION_REPLAY)
        return decode_replay(batch, call, body, session->channel->input_stays, false, error);
    if (!is_read(head))
        return operation_decode_json(route->operation, batch, call,
                                     body.length ? body : text_of("{}"), error);
    struct fields fields;
    return query_read(&fields, head->query, &batch->arena, error) &&
           operation_decode(route->operation, batch, call, &fields, error);
}
