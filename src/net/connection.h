/* One client: reads, gives the protocol its turn, writes, and holds whatever is left over. */
#pragma once

#include "net/stream.h"
#include "net/worker.h"

/* Takes the stream, even on failure, and has `worker` serve it. Runs on `accepting`'s thread. */
void connection_open(struct worker *worker, const struct worker *accepting, struct stream stream,
                     const struct peer *peer);

/* Serves those of the worker's connections whose turn ended with TURN_SOON. */
void connections_serve_soon(struct worker *worker);

/* Ends the worker's connections that are past a deadline. */
void connections_expire(struct worker *worker, int64_t now_us);
