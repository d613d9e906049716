/* JSON lines: a request per line, and a reply per line. */
#include "api/operations.h"
#include "api/replay_job.h"
#include "protocol/session.h"
#include "json/values.h"

#define HOW_TO_AUTHENTICATE "{\"op\":\"auth\",\"token\":\"...\"} first"

struct lines_state {
    bool is_skipping; /* the rest of a line that was too long, and has had its answer */
};

static bool decode_auth(struct session *session, struct call *call, const struct fields *fields,
                        struct error *error)
{
    struct text token;
    if (!fields_check(fields, "auth", TAKES(TOKEN), error))
        return false;
    if (!fields->of[FIELD_TOKEN])
        return FAIL(error, "token is missing");
    if (!read_string(fields->of[FIELD_TOKEN], "token", &token, error) ||
        !session_authenticate(session, token, error))
        return false;
    const char *reply =
        session->role == ROLE_ADMIN ? "{\"role\":\"admin\"}" : "{\"role\":\"client\"}";
    return call_reply_with(session->batch, call, text_of(reply), error);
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
    struct json_cursor cursor = json_cursor_at(line);
    if (json_peek(&cursor) == '[')
        return role_permits(session->role, OPERATION_CHECK->role, HOW_TO_AUTHENTICATE, error) &&
               operation_decode_json(OPERATION_CHECK, batch, call, line, error);

    struct fields fields;
    if (!fields_read_up_to_events(&fields, &cursor, &batch->arena, error) ||
        (!fields.stopped_at_events && !json_scan_end(&cursor, error)))
        return false;
    const struct operation *operation =
        fields.stopped_at_events ? OPERATION_REPLAY : OPERATION_CHECK;
    if (fields.of[FIELD_OP]) {
        struct text name;
        if (!read_string(fields.of[FIELD_OP], "op", &name, error))
            return false;
        if (text_is(name, "auth"))
            return decode_auth(session, call, &fields, error);
        operation = operation_named(name);
        if (!operation)
            return refuse_op(name, error);
    }

    if (!role_permits(session->role, operation->role, HOW_TO_AUTHENTICATE, error))
        return false;
    if (operation == OPERATION_REPLAY)
        return decode_replay(batch, call, line, session->channel->input_stays, true, error);
    return operation_decode(operation, batch, call, &fields, error);
}

static bool read_line(struct session *session)
{
    struct lines_state *state = session->state;
    struct text line;
    struct error error;
    bool whole = session_find_line(session, &line);
    if (!whole && session->role == ROLE_NOBODY && line.length >= UNTRUSTED_BYTES) {
        role_permits(ROLE_NOBODY, ROLE_CLIENT, HOW_TO_AUTHENTICATE, &error);
        return session_reject(session, &error);
    }
    bool too_long = line.length > MAX_REQUEST_BYTES + strlen("\r\n");
    if (!whole && !too_long && !state->is_skipping)
        return false;

    bool answered = state->is_skipping;
    channel_consume(session->channel, line.length);
    session->searched = 0;
    state->is_skipping = !whole;
    line = text_trim_end(line);
    if (answered || (text_without_bom(line).length == 0 && !too_long))
        return true;

    struct call *call = session_add_call(session, 0);
    if (!call)
        return false;
    if (too_long || line.length > MAX_REQUEST_BYTES)
        call_fail(session->batch, call, &(struct error){ERROR_TOO_LARGE, "a line is over 8 MiB"});
    else if (!decode_line(session, call, line, &error))
        call_fail(session->batch, call, &error);
    return true;
}

static void write_line(struct batch *batch, const struct call *call, struct buffer *out)
{
    call_encode(batch, call, out);
    buffer_put(out, "\n");
}

static bool recognises(struct text line)
{
    (void)line;
    return true;
}

const struct dialect lines_dialect = {
    .first_bytes = "{[\xEF",
    .recognises = recognises,
    .state_size = sizeof(struct lines_state),
    .max_batches = 1,
    .read = read_line,
    .write = write_line,
};
