/* CL.THROTTLE, DEL, and what stock Redis clients send around them. */
#pragma once

#include "protocol/resp/parser.h"

struct resp_state {
    bool version_3;
    bool in_multi;
    bool multi_failed;
    size_t queued;
    struct buffer queue;
};

/* Whether a line typed by hand starts with one of our commands. */
bool resp_is_command(struct text line);

/* `bytes` is the command as it was sent, for MULTI to keep. If the call fails and has a frame, that
 * is the word that its error starts with. */
void resp_add_call(struct session *session, const struct command_line *line, struct text bytes);
void resp_discard_queue(struct session *session);
