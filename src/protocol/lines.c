/* JSON lines: a request per line, and a reply per line. */
#include "api/operations.h"
#include "api/replay.h"
#include "api/replay_job.h"
#include "protocol/session.h"

/* A longer line is first looked at for being a replay, whose events must not be parsed here. */
#define LONG_LINE_BYTES 4096
#define HOW_TO_AUTHENTICATE "{\"op\":\"auth\",\"token\":\"...\"} first"

static bool decode_auth(struct session *session, struct call *call, const cJSON *request,
                        struct error *error)
{
    struct fields fields;
    const char *token;
    if (!fields_collect(&fields, request, "auth", TAKES(TOKEN), error))
        return false;
    if (!fields.of[FIELD_TOKEN])
        return FAIL(error, "token is missing");
    if (!read_string(fields.of[FIELD_TOKEN], "token", &token, error) ||
        !session_authenticate(session, text_of(token), error))
        return false;
    const char *reply =
        session->role == ROLE_ADMIN ? "{\"role\":\"admin\"}" : "{\"role\":\"client\"}";
    return call_reply_with(session->batch, call, text_of(reply), error);
}

/* NULL where it is left out. */
static const cJSON *op_of(const cJSON *request)
{
    const cJSON *member = json_is(request, cJSON_Object) ? request->child : NULL;
    while (member && (member->string[0] != 'o' || strcmp(member->string, "op") != 0))
        member = member->next;
    return member && !json_is(member, cJSON_NULL) ? member : NULL;
}

static bool refuse_op(struct text name, struct error *error)
{
    error_set(error, ERROR_NOT_FOUND, "unknown op \"%.*s\"; expected auth", TEXT_EXCERPT(name));
    for (size_t i = 0; i < operation_count; i++)
        error_append(error, ", %s", operations[i].name);
    return false;
}

static bool decode_line(struct session *session, struct call *call, struct text line,
                        struct error *error)
{
    struct batch *batch = session->batch;
    const struct operation *operation = OPERATION_REPLAY;
    const cJSON *request = NULL;
    if (line.length < LONG_LINE_BYTES || !replay_recognise(line, &batch->arena)) {
        request = json_parse(&batch->arena, line, MAX_REQUEST_TOKENS, error);
        if (!request)
            return false;
        const cJSON *op = op_of(request);
        const char *name = NULL;
        if (op && !read_string(op, "op", &name, error))
            return false;
        operation = name ? operation_named(text_of(name)) : OPERATION_CHECK;
        if (!operation && strcmp(name, "auth") == 0)
            return decode_auth(session, call, request, error);
        if (!operation)
            return refuse_op(text_of(name), error);
    }

    if (!role_permits(session->role, operation->role, HOW_TO_AUTHENTICATE, error))
        return false;
    if (operation != OPERATION_REPLAY)
        return operation_decode(operation, batch, call, request, error);
    struct replay_request replay = {line, session->channel->input_stays, .needs_op = true};
    return decode_replay(batch, call, replay, error);
}

static bool read_line(struct session *session)
{
    struct text line;
    struct error error;
    bool whole = session_find_line(session, &line);
    if (!whole && session->role == ROLE_NOBODY && line.length >= UNTRUSTED_BYTES) {
        role_permits(ROLE_NOBODY, ROLE_CLIENT, HOW_TO_AUTHENTICATE, &error);
        return session_reject(session, &error);
    }
    bool too_long = line.length > MAX_REQUEST_BYTES + strlen("\r\n");
    if (!whole && !too_long && !session->skipping_line)
        return false;

    bool answered = session->skipping_line;
    channel_consume(session->channel, line.length);
    session->searched = 0;
    session->skipping_line = !whole;
    line = text_trim_end(line);
    if (answered || (text_without_bom(line).length == 0 && !too_long))
        return true;

    struct call *call = session_add_call(session);
    if (!call)
        return false;
    if (too_long || line.length > MAX_REQUEST_BYTES)
        call_fail(session->batch, call, &(struct error){ERROR_TOO_LARGE, "a line is over 8 MiB"});
    else if (!decode_line(session, call, line, &error))
        call_fail(session->batch, call, &error);
    return true;
}

static void write_line(struct session *session, const struct call *call, struct buffer *out)
{
    call_encode(session->batch, call, out);
    buffer_put(out, "\n");
}

const struct dialect lines_dialect = {read_line, write_line};
