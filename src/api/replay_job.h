/* A replay as a call: it runs on a thread of its own, while its batch waits. */
#pragma once

#include "api/batch.h"

/* The text is copied, unless it stays where it is while the batch waits. `needs_op` is for a line.
 */
bool decode_replay(struct batch *batch, struct call *call, struct text text, bool text_stays,
                   bool needs_op, struct error *error);
