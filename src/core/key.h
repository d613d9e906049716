/* What names a bucket: a space, such as a policy, and a user within it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define RL_MAX_SPACE_BYTES 64

struct rl_space {
    uint64_t hash;
    uint8_t length;
    char name[RL_MAX_SPACE_BYTES + 8]; /* padded with zeros, so it is compared a word at a time */
};

/* A secret, so that nobody can choose names that collide. */
struct rl_seed {
    uint64_t words[2];
};

/* Borrows its space and its user. */
struct rl_key {
    const struct rl_space *space;
    const char *user;
    size_t user_length;
    uint64_t hash;
};

void rl_seed_init(struct rl_seed *seed);
void rl_space_init(struct rl_space *space, const char *name, size_t length);
struct rl_key rl_key_make(const struct rl_seed *seed, const struct rl_space *space,
                          const char *user, size_t user_length);

static inline bool rl_space_equal(const struct rl_space *a, const struct rl_space *b)
{
    bool equal = a == b || a->length == b->length;
    for (size_t i = 0; a != b && equal && i < a->length; i += 8)
        equal = memcmp(a->name + i, b->name + i, 8) == 0;
    return equal;
}

/* Both keys must come from one seed. */
static inline bool rl_key_equal(const struct rl_key *a, const struct rl_key *b)
{
    return a == b ||
           (a->hash == b->hash && a->user_length == b->user_length &&
            rl_space_equal(a->space, b->space) && memcmp(a->user, b->user, a->user_length) == 0);
}
