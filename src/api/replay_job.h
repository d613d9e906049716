/* A replay as a call: it runs on a thread of the replay pool, while its batch waits. */
#pragma once

#include "api/batch.h"

struct replay_request {
    struct text text;
    bool text_stays; /* while the batch waits; otherwise it is copied */
    bool needs_op;
};

bool decode_replay(struct batch *batch, struct call *call, struct replay_request request,
                   struct error *error);
