#include "core/key.h"

#include <assert.h>
#include <sodium.h>

static_assert(sizeof(struct rl_seed) == crypto_shorthash_KEYBYTES, "a seed is a SipHash key");

static uint64_t siphash(const struct rl_seed *seed, const char *bytes, size_t length)
{
    uint64_t hash;
    crypto_shorthash_siphash24((unsigned char *)&hash, (const unsigned char *)bytes, length,
                               (const unsigned char *)seed->words);
    return hash;
}

void rl_seed_init(struct rl_seed *seed)
{
    randombytes_buf(seed, sizeof(*seed));
}

void rl_space_init(struct rl_space *space, const char *name, size_t length)
{
    assert(length <= RL_MAX_SPACE_BYTES);
    *space = (struct rl_space){
        .hash = siphash(&(struct rl_seed){{0}}, name, length),
        .length = (uint8_t)length,
    };
    memcpy(space->name, name, length);
}

struct rl_key rl_key_make(const struct rl_seed *seed, const struct rl_space *space,
                          const char *user, size_t user_length)
{
    /* Varying the seed by space costs nothing per request; hashing the space's name would. */
    struct rl_seed seed_of_space = {{seed->words[0], seed->words[1] ^ space->hash}};
    return (struct rl_key){space, user, user_length, siphash(&seed_of_space, user, user_length)};
}
