#include "policy/access.h"

#include <sodium.h>

struct fingerprint fingerprint_of(const struct seed *seed, struct text token)
{
    struct fingerprint fingerprint = {.present = true};
    crypto_shorthash_siphashx24(fingerprint.bytes, (const unsigned char *)token.bytes, token.length,
                                (const unsigned char *)seed);
    return fingerprint;
}

static bool same_token(const struct fingerprint *a, const struct fingerprint *b)
{
    return a->present && b->present && crypto_verify_16(a->bytes, b->bytes) == 0;
}

enum role access_role(const struct access *access, const struct fingerprint *token)
{
    if (access->auth != AUTH_TOKENS || same_token(token, &access->admin_token))
        return ROLE_ADMIN;
    return same_token(token, &access->client_token) ? ROLE_CLIENT : ROLE_NOBODY;
}

bool role_permits(enum role role, enum role needed, const char *how, struct error *error)
{
    if (role >= needed)
        return true;
    if (role == ROLE_NOBODY)
        return FAIL_AS(error, ERROR_UNAUTHORIZED, "a valid token is required: send %s", how);
    return FAIL_AS(error, ERROR_FORBIDDEN, "this operation needs the admin token");
}
