/* The daemon without its sockets, on a clock that stands still. The fuzzers use it too. */
#pragma once

#include "config/load.h"
#include "protocol/dialects.h"

struct rig {
    struct clock clock;
    struct counters counters;
    struct config config;
    struct api api;
    struct sessions sessions;
    struct loop loop;
};

/* One connection. */
struct caller {
    struct rig *rig;
    struct channel channel;
    void *session;
    enum turn turn;
    struct buffer input;
    struct buffer output;
};

/* Returns false if the configuration is refused. Finish it either way. */
bool rig_configure(struct config *config, struct text text);

void rig_init(struct rig *rig, const char *config_text);
void rig_finish(struct rig *rig);

void caller_open(struct caller *caller, struct rig *rig);
/* Returns once the session waits, wants more, or has closed. */
void caller_send(struct caller *caller, struct text bytes);
/* Runs the loop until the session is busy no longer. */
void caller_wait(struct caller *caller);
void caller_close(struct caller *caller);

/* All that a new connection is answered to `bytes`, sent as `first` bytes and then `step` at a
 * time. Afterwards the rig has no buckets. */
struct buffer rig_converse(struct rig *rig, struct text bytes, size_t first, size_t step);
