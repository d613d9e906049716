/* One policy's overrides: a map from a user to a limit, which many users share. It is filled once,
 * and then only read. All of it lies in the arena that it is given. */
#pragma once

#include "base/arena.h"
#include "core/key.h"
#include "core/kind.h"

struct override;

struct overrides {
    struct override **slots; /* NULL where there are none */
    size_t slot_count;
};

/* Remembers limits that were added, for later ones to share. Start it zeroed. */
struct recent_limits {
    const struct limit *limits[256];
};

/* With room for exactly that many. */
bool overrides_init(struct overrides *overrides, size_t count, struct arena *arena);
/* The user must not be there yet. `values` is kept for the step. */
bool overrides_add(struct overrides *overrides, const struct key *key, const struct limit *limit,
                   unsigned values, struct recent_limits *recent, struct arena *arena);

/* NULL where the user has none. */
const struct limit *overrides_find(const struct overrides *overrides, const struct key *key,
                                   uint8_t *values);
/* The second reads what the first fetches, so leave time between them. */
void overrides_prefetch_slot(const struct overrides *overrides, const struct key *key);
void overrides_prefetch_entry(const struct overrides *overrides, const struct key *key);
