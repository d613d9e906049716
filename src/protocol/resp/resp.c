/* The Redis protocol. */
#include "protocol/resp/commands.h"

static bool read_command(struct session *session)
{
    struct channel *channel = session->channel;
    struct text rest = channel_input(channel);
    struct command_line line;
    struct error error;
    enum parse_status status = resp_parse(&rest, &line, &error);
    if (status == PARSE_FAILED)
        return session_reject(session, &error);
    if (status == PARSE_NEED_MORE) {
        if (session->role == ROLE_NOBODY && channel->input_length >= UNTRUSTED_BYTES)
            session_reject(session, &(struct error){ERROR_UNAUTHORIZED, "send AUTH first"});
        return false;
    }
    struct text bytes = text_between(channel->input, rest.bytes);
    channel_consume(channel, bytes.length);
    if (line.count > 0)
        resp_add_call(session, &line, bytes);
    return true;
}

static void write_reply(struct batch *batch, const struct call *call, struct buffer *out)
{
    if (!call->error) {
        call->encode(batch, call, out);
        return;
    }
    /* Clients go by the first word. */
    const char *word = call->error->code == ERROR_UNAUTHORIZED ? "NOAUTH" : "ERR";
    buffer_printf(out, "-%s ", call->frame ? (const char *)call->frame : word);
    if (error_kinds[call->error->code].http_status >= 500)
        buffer_printf(out, "%s: ", error_kinds[call->error->code].name);
    /* A quoted newline would end the reply early, and other bytes upset clients that decode it. */
    for (const char *byte = call->error->message; *byte; byte++)
        buffer_append(out, *byte >= ' ' && *byte <= '~' ? byte : "?", 1);
    buffer_put(out, "\r\n");
}

const struct dialect resp_dialect = {
    .first_bytes = "*",
    .recognises = resp_is_command,
    .state_size = sizeof(struct resp_state),
    .max_batches = 1,
    .read = read_command,
    .write = write_reply,
    .finish = resp_discard_queue,
};
