/* The commands of the Redis protocol. */
#pragma once

#include "protocol/session.h"

#define MAX_ARGUMENTS 1001

struct command_line {
    size_t count;
    struct text words[MAX_ARGUMENTS];
};

/* Whether a line typed by hand starts with one of our commands. */
bool resp_is_command(struct text line);

/* Reads an array of bulk strings, or a line of words, off the front of `input`. */
enum parse_status resp_parse(struct text *input, struct command_line *line, struct error *error);

/* `bytes` is the command as it was sent, for MULTI to keep. */
void resp_add_call(struct session *session, const struct command_line *line, struct text bytes);
