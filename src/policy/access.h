/* Who may call: tokens, and the roles that they give. */
#pragma once

#include "base/error.h"
#include "core/key.h"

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

struct access {
    enum auth auth;
    struct fingerprint client_token;
    struct fingerprint admin_token;
};

struct fingerprint fingerprint_of(const struct seed *seed, struct text token);
enum role access_role(const struct access *access, const struct fingerprint *token);
/* `how` tells the caller how its protocol sends a token. */
bool role_permits(enum role role, enum role needed, const char *how, struct error *error);
