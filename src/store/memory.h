/* The default store: one table in this process, swept in the background and optionally saved. */
#pragma once

#include "base/clock.h"
#include "base/counters.h"
#include "store/store.h"

struct memory_options {
    struct rl_seed seed;
    size_t max_megabytes;
    const char *state_dir; /* NULL to save nothing */
    struct clock *clock;
    struct counters *counters;
};

struct store *memory_store_create(const struct memory_options *options, struct error *error);
