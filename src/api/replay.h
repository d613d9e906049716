/* Replay: a list of events through fresh buckets of its own. The events are parsed one at a time,
 * so it needs memory for its text and its users, and never for a tree. */
#pragma once

#include "api/batch.h"

/* Appends the reply to `out`. `needs_op` is for a line, where only "op" makes it a replay. */
bool replay_run(struct text request, const struct settings *settings, bool needs_op,
                struct buffer *out, struct error *error);

/* Whether the request is an object with "events", which is found without reading them. */
bool replay_recognise(struct text request, struct arena *arena);
