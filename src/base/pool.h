/* Threads for slow work, which the event loops must not wait for. */
#pragma once

#include "base/task.h"

#include <stdbool.h>
#include <stddef.h>

struct pool;

struct pool_options {
    const char *name;
    size_t threads;
    size_t max_waiting;
    bool background; /* gives way to the event loops; not for work that takes their locks */
};

struct pool *pool_create(const struct pool_options *options);
/* Runs what is waiting first. Accepts NULL. */
void pool_destroy(struct pool *pool);
/* Returns false when too many tasks are waiting. */
bool pool_submit(struct pool *pool, struct task *task);
