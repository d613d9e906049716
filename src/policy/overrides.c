#include "policy/overrides.h"

struct override {
    const struct limit *limit;
    uint16_t user_length;
    uint8_t values;
    char user[];
};

bool overrides_init(struct overrides *overrides, size_t count, struct arena *arena)
{
    /* Each step of a probe is a cache miss, so half the slots stay free. */
    overrides->slot_count = count * 2;
    if (count > 0)
        overrides->slots = arena_zeroed(arena, overrides->slot_count * sizeof(struct override *));
    return count == 0 || overrides->slots;
}

static struct override **first_slot(const struct overrides *overrides, const struct key *key)
{
    return &overrides->slots[((key->hash & UINT32_MAX) * overrides->slot_count) >> 32];
}

/* The user's slot, or the free one where it would be. */
static struct override **slot_of(const struct overrides *overrides, const struct key *key)
{
    struct override **slot = first_slot(overrides, key);
    while (*slot && ((*slot)->user_length != key->user_length ||
                     memcmp((*slot)->user, key->user, key->user_length) != 0)) {
        if (++slot == overrides->slots + overrides->slot_count)
            slot = overrides->slots;
    }
    return slot;
}

static const struct limit *share(const struct limit *limit, struct recent_limits *recent,
                                 struct arena *arena)
{
    uint64_t hash = (uint64_t)limit->capacity;
    for (size_t i = 0; i < LIMIT_VALUES; i++)
        hash = (hash + (uint64_t)limit->values[i]) * UINT64_C(0x9E3779B97F4A7C15);
    const struct limit **known = &recent->limits[(hash >> 32) % LENGTH_OF(recent->limits)];
    if (!*known || memcmp(*known, limit, sizeof(*limit)) != 0) {
        struct limit *copy = arena_allocate(arena, sizeof(*copy));
        *known = copy ? memcpy(copy, limit, sizeof(*copy)) : NULL;
    }
    return *known;
}

bool overrides_add(struct overrides *overrides, const struct key *key, const struct limit *limit,
                   unsigned values, struct recent_limits *recent, struct arena *arena)
{
    struct override *override =
        arena_allocate(arena, offsetof(struct override, user) + key->user_length);
    if (!override || !(override->limit = share(limit, recent, arena)))
        return false;
    override->user_length = (uint16_t)key->user_length;
    override->values = (uint8_t)values;
    memcpy(override->user, key->user, key->user_length);
    *slot_of(overrides, key) = override;
    return true;
}

const struct limit *overrides_find(const struct overrides *overrides, const struct key *key,
                                   uint8_t *values)
{
    const struct override *override = overrides->slots ? *slot_of(overrides, key) : NULL;
    if (!override)
        return NULL;
    *values = override->values;
    return override->limit;
}

void overrides_prefetch_slot(const struct overrides *overrides, const struct key *key)
{
    if (overrides->slots)
        __builtin_prefetch(first_slot(overrides, key));
}

void overrides_prefetch_entry(const struct overrides *overrides, const struct key *key)
{
    if (overrides->slots)
        __builtin_prefetch(*first_slot(overrides, key));
}
