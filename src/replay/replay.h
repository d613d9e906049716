/* Replay: a list of events through fresh buckets of its own. The events are read one at a time, so
 * it needs memory for its text and its users, and never for a tree. */
#pragma once

#include "base/buffer.h"
#include "policy/settings.h"

#define REPLAY_FIELDS (TAKES(POLICY) | TAKES_OWN_LIMIT | TAKES(EVENTS))

struct replay_request {
    struct text text;
    bool needs_op;          /* as a line, where only "op" makes it a replay */
    size_t max_table_bytes; /* 0 for no bound */
};

/* Appends the reply to `out`. */
bool replay_run(const struct replay_request *request, const struct settings *settings,
                struct buffer *out, struct error *error);
