/* A Redis in memory that does what commit.lua does. The system tests run the script itself. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"

#include <hiredis.h>

#define MAX_SERVER_KEYS 128

/* It never frees or changes a value's bytes, so a copy of it is a snapshot. */
struct server {
    struct arena *arena; /* for its values and replies */
    struct stored {
        struct text key;
        struct text value;
        int64_t expires_us;
    } keys[MAX_SERVER_KEYS];
    size_t count;
};

/* Empty where there is none. */
struct text server_get(struct server *server, struct text key);
/* `words` are those of an EVALSHA. */
redisReply *server_run(struct server *server, const struct text *words, size_t count);
