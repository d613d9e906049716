/* What the parts of the Redis store share. Only the store's thread runs any of them. */
#pragma once

#include "base/pool.h"
#include "store/redis/options.h"
#include "store/store.h"

struct redis_context {
    struct redis_options redis;
    struct store_options options;
    uint32_t writer; /* random: names this daemon in the values that it writes */
    struct loop loop;
    struct pool *resolvers;
    struct event *link_changed; /* a link activates it on coming up and on going down */
    _Atomic int64_t
        clock_offset_us; /* from the daemon's clock to Redis's, which records are kept in */
    int64_t refused_us;  /* when a server last refused a command */
    int64_t refusal_logged_us;
};

static inline int64_t context_now_us(const struct redis_context *context)
{
    return clock_now_us(context->options.clock);
}

static inline int64_t context_redis_now_us(const struct redis_context *context)
{
    return context_now_us(context) + context->clock_offset_us;
}

/* Accepts NULL. */
static inline void context_time_sweep(const struct redis_context *context, struct sweep *sweep)
{
    if (sweep)
        *sweep = (struct sweep){context_redis_now_us(context), sweep->grace};
}
