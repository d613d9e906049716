/* What names a bucket: a policy and a user. */
#pragma once

#include <ratelimit/limit.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define MAX_POLICY_NAME_BYTES 64

#define MAX_ID_BYTES 128
/* The key of an id has for its user the user, a NUL and the id. */
#define MAX_KEY_USER_BYTES (RL_MAX_KEY_BYTES + 1 + MAX_ID_BYTES)

/* What requests' own limits are called together. Each has a name of its own too, with slashes. */
#define OWN_LIMITS "(own)"

struct policy_name {
    uint64_t hash;
    uint8_t length;
    char text[MAX_POLICY_NAME_BYTES + 8]; /* padded with zeros, to be compared a word at a time */
};

/* A secret, so that nobody can choose names that collide. */
struct seed {
    uint64_t words[2];
};

/* Borrows both names. */
struct key {
    const struct policy_name *policy;
    const char *user;
    size_t user_length;
    uint64_t hash;
};

void seed_init(struct seed *seed);
/* The same in every process. */
uint64_t name_hash(const char *text, size_t length);
void policy_name_init(struct policy_name *name, const char *text, size_t length);
struct key key_make(const struct seed *seed, const struct policy_name *policy, const char *user,
                    size_t user_length);

/* The name that its buckets are counted and reset under. */
static inline const char *policy_name_account(const struct policy_name *name)
{
    return strchr(name->text, '/') ? OWN_LIMITS : name->text;
}

static inline bool policy_name_equal(const struct policy_name *a, const struct policy_name *b)
{
    bool equal = a->length == b->length;
    for (size_t i = 0; equal && i < a->length; i += 8)
        equal = memcmp(a->text + i, b->text + i, 8) == 0;
    return equal;
}

/* Both keys must come from one seed. */
static inline bool key_equal(const struct key *a, const struct key *b)
{
    return a->hash == b->hash && a->user_length == b->user_length &&
           policy_name_equal(a->policy, b->policy) && memcmp(a->user, b->user, a->user_length) == 0;
}
