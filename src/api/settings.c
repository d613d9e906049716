#include "api/settings.h"

#include <sodium.h>
#include <stdlib.h>

struct settings *settings_create(const struct rl_seed *seed)
{
    struct settings *settings = malloc(sizeof(*settings));
    if (!settings)
        return NULL;
    *settings = (struct settings){
        .holders = 1,
        .seed = *seed,
        .overrides = rl_table_create(
            &(struct rl_table_options){.seed = *seed, .shard_count = 1, .unlocked = true}),
    };
    if (settings->overrides)
        return settings;
    free(settings);
    return NULL;
}

void settings_hold(struct settings *settings)
{
    settings->holders++;
}

void settings_release(struct settings *settings)
{
    if (!settings || --settings->holders > 0)
        return;
    rl_table_destroy(settings->overrides);
    arena_finish(&settings->arena);
    free(settings);
}

static int compare_name(const void *name, const void *policy)
{
    return strcmp(name, ((const struct policy *)policy)->space.name);
}

const struct policy *settings_find_policy(const struct settings *settings, const char *name)
{
    return bsearch(name, settings->policies, settings->policy_count, sizeof(struct policy),
                   compare_name);
}

const struct policy *settings_policy(const struct settings *settings, const char *name,
                                     struct error *error)
{
    const struct policy *policy =
        name ? settings_find_policy(settings, name) : settings->default_policy;
    if (!policy && name)
        error_set(error, ERROR_UNKNOWN_POLICY, "no policy is named \"%.80s\"", name);
    else if (!policy)
        error_set(error, ERROR_UNKNOWN_POLICY,
                  "policy is missing, and no policy is named \"" DEFAULT_POLICY "\"");
    return policy;
}

static int compare_gate_name(const void *name, const void *gate)
{
    const struct text *wanted = name;
    const char *other = ((const struct gate *)gate)->name;
    int order = strncmp(wanted->bytes, other, wanted->length);
    return order ? order : -(strlen(other) > wanted->length);
}

const struct gate *settings_gate(const struct settings *settings, struct text name)
{
    return bsearch(&name, settings->gates, settings->gate_count, sizeof(struct gate),
                   compare_gate_name);
}

struct fingerprint settings_fingerprint(const struct settings *settings, struct text token)
{
    struct fingerprint fingerprint = {.present = true};
    crypto_shorthash_siphashx24(fingerprint.bytes, (const unsigned char *)token.bytes, token.length,
                                (const unsigned char *)&settings->seed);
    return fingerprint;
}

static bool same_token(const struct fingerprint *a, const struct fingerprint *b)
{
    return a->present && b->present && crypto_verify_16(a->bytes, b->bytes) == 0;
}

enum role settings_role(const struct settings *settings, const struct fingerprint *token)
{
    if (settings->auth != AUTH_TOKENS || same_token(token, &settings->admin_token))
        return ROLE_ADMIN;
    return same_token(token, &settings->client_token) ? ROLE_CLIENT : ROLE_NOBODY;
}

bool role_permits(enum role role, enum role needed, const char *how, struct error *error)
{
    if (role >= needed)
        return true;
    if (role == ROLE_NOBODY)
        return FAIL_AS(error, ERROR_UNAUTHORIZED, "a valid token is required: send %s", how);
    return FAIL_AS(error, ERROR_FORBIDDEN, "this operation needs the admin token");
}

void settings_aim(const struct settings *settings, const struct policy *policy, struct text user,
                  struct rl_step *step)
{
    step->key = rl_key_make(&settings->seed, &policy->space, user.bytes, user.length);
    step->limit = &policy->limit;
    step->resize = NULL;
    step->action = RL_CHECK;
    step->tokens = 1;
    step->max_wait_us = 0;
    step->shadow = policy->shadow;
}

void settings_override(const struct settings *settings, struct rl_step *step)
{
    const struct rl_limit *override =
        policy_of(step)->has_overrides ? rl_table_limit(settings->overrides, &step->key) : NULL;
    if (override)
        step->limit = override;
}
