/* Everything that a reload replaces at once: policies, gates and who may call. Once in use it is
 * only read, and lives for as long as anything holds it. */
#pragma once

#include "base/ip.h"
#include "policy/access.h"
#include "policy/policy.h"
#include "json/fields.h"

#include <stdatomic.h>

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
    struct gate_limit limits[MAX_STEPS];
    size_t limit_count;
    int deny_status;
};

struct settings {
    struct seed seed;
    struct access access;

    const struct policy *default_policy; /* may be NULL */
    struct policy *policies;             /* sorted by name */
    size_t policy_count;
    bool has_overrides;
    bool serves_without_store; /* some policy has an on_failure other than error */

    struct gate *gates; /* sorted by name */
    size_t gate_count;
    struct networks gate_callers;
    struct networks trusted_proxies;

    struct arena arena; /* owns what the pointers above point to */
    _Atomic size_t holders;
};

struct settings *settings_create(const struct seed *seed);
void settings_hold(struct settings *settings);
/* Accepts NULL. */
void settings_release(struct settings *settings);

const struct policy *settings_find_policy(const struct settings *settings, struct text name);
/* The one that a "policy" field names or, if that is NULL, the default one. */
const struct policy *settings_policy(const struct settings *settings, const cJSON *name,
                                     struct error *error);
const struct gate *settings_gate(const struct settings *settings, struct text name);
