/* The Redis protocol's framing of commands. */
#pragma once

#include "protocol/session.h"

#define MAX_ARGUMENTS 1001

struct command_line {
    size_t count;
    struct text words[MAX_ARGUMENTS];
};

/* Reads an array of bulk strings, or a line of words, off the front of `input`. */
enum parse_status resp_parse(struct text *input, struct command_line *line, struct error *error);
