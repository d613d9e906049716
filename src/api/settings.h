/* Everything that a reload replaces at once: policies, gates and who may call. Once in use it is
 * only read, and lives for as long as anything holds it. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/ip.h"
#include "core/table.h"

#include <stdatomic.h>

#define DEFAULT_POLICY "default"

struct policy {
    struct rl_space space;
    struct rl_limit limit;
    bool shadow;
    bool has_overrides;
    struct tally *tally;
};

enum gate_key {
    GATE_KEY_ADDRESS,
    GATE_KEY_HEADER,
    GATE_KEY_CREDENTIAL,
    GATE_KEY_GLOBAL,
};

struct gate_limit {
    const struct policy *policy;
    enum gate_key key;
    const char *header;
};

struct gate {
    const char *name;
    struct gate_limit limits[RL_MAX_TAKES];
    size_t limit_count;
    int deny_status;
};

enum role {
    ROLE_NOBODY,
    ROLE_CLIENT,
    ROLE_ADMIN,
};

enum auth {
    AUTH_UNSET,
    AUTH_NONE,
    AUTH_TOKENS,
};

/* A keyed hash of a token, so that comparing takes the same time whatever was guessed. */
struct fingerprint {
    bool present;
    unsigned char bytes[16];
};

struct settings {
    _Atomic size_t holders;
    struct arena arena; /* owns what the pointers below point to */
    struct rl_seed seed;

    struct policy *policies; /* sorted by name */
    size_t policy_count;
    const struct policy *default_policy; /* may be NULL */
    struct rl_table *overrides;          /* only the buckets' limits mean anything */
    bool has_overrides;

    struct gate *gates; /* sorted by name */
    size_t gate_count;
    struct networks gate_callers;
    struct networks trusted_proxies;

    enum auth auth;
    struct fingerprint client_token;
    struct fingerprint admin_token;
};

struct settings *settings_create(const struct rl_seed *seed);
void settings_hold(struct settings *settings);
/* Accepts NULL. */
void settings_release(struct settings *settings);

const struct policy *settings_find_policy(const struct settings *settings, const char *name);
/* The same with an error for the caller. `name` is NULL for the default policy. */
const struct policy *settings_policy(const struct settings *settings, const char *name,
                                     struct error *error);
const struct gate *settings_gate(const struct settings *settings, struct text name);

struct fingerprint settings_fingerprint(const struct settings *settings, struct text token);
enum role settings_role(const struct settings *settings, const struct fingerprint *token);
/* `how` tells the caller how its protocol sends a token. */
bool role_permits(enum role role, enum role needed, const char *how, struct error *error);

static inline const struct policy *policy_of(const struct rl_step *step)
{
    return CONTAINER_OF(step->key.space, struct policy, space);
}

/* Makes the step a check of one token for the user. */
void settings_aim(const struct settings *settings, const struct policy *policy, struct text user,
                  struct rl_step *step);
/* Then puts it under the user's override, if they have one. */
void settings_override(const struct settings *settings, struct rl_step *step);
