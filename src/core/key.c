#include "core/key.h"

#include <assert.h>
#include <sodium.h>

static_assert(sizeof(struct seed) == crypto_shorthash_KEYBYTES, "a seed is a SipHash key");

static uint64_t siphash(const struct seed *seed, const char *bytes, size_t length)
{
    uint64_t hash;
    crypto_shorthash_siphash24((unsigned char *)&hash, (const unsigned char *)bytes, length,
                               (const unsigned char *)seed->words);
    return hash;
}

void seed_init(struct seed *seed)
{
    randombytes_buf(seed, sizeof(*seed));
}

uint64_t name_hash(const char *text, size_t length)
{
    return siphash(&(struct seed){{0}}, text, length);
}

void policy_name_init(struct policy_name *name, const char *text, size_t length)
{
    assert(length <= MAX_POLICY_NAME_BYTES);
    *name = (struct policy_name){
        .hash = name_hash(text, length),
        .length = (uint8_t)length,
    };
    memcpy(name->text, text, length);
}

struct key key_make(const struct seed *seed, const struct policy_name *policy, const char *user,
                    size_t user_length)
{
    /* Varying the seed by policy costs nothing per request; hashing the policy's name would. */
    struct seed seed_of_policy = {{seed->words[0], seed->words[1] ^ policy->hash}};
    return (struct key){policy, user, user_length, siphash(&seed_of_policy, user, user_length)};
}
