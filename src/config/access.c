/* "auth" and "tls": who may call, and over what. */
#include "config/loader.h"

#include <errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

static bool read_token_file(struct loader *loader, const cJSON *value, const char *name,
                            const char **path)
{
    if (loader->has_auth_none_flag)
        return FAIL(loader->error, "%s cannot be used with --auth none", name);
    loader->settings->access.auth = AUTH_TOKENS;
    return read_path(loader, value, name, path);
}

bool read_client_token_file(struct loader *loader, const cJSON *value, const char *name)
{
    return read_token_file(loader, value, name, &loader->client_token_file);
}

bool read_admin_token_file(struct loader *loader, const cJSON *value, const char *name)
{
    return read_token_file(loader, value, name, &loader->admin_token_file);
}

bool read_auth(struct loader *loader, const cJSON *value, const char *name)
{
    enum {
        CLIENT,
        ADMIN
    };
    static const char *const members[] = {"client_token_file", "admin_token_file"};
    const cJSON *values[LENGTH_OF(members)] = {0};
    if (json_is(value, cJSON_String | cJSON_Raw) && text_is(json_text(value), "none")) {
        loader->settings->access.auth = AUTH_NONE;
        loader->has_auth_none_flag = json_is(value, cJSON_Raw);
        loader->client_token_file = loader->admin_token_file = NULL;
        return true;
    }
    if (json_is(value, cJSON_Object) && !READ_MEMBERS(loader, value, members, values))
        return FAIL_IN(loader->error, "%s: ", name);
    if (!values[CLIENT] && !values[ADMIN])
        return FAIL(loader->error, "%s must be \"none\" or, in a file, have %s or %s", name,
                    members[CLIENT], members[ADMIN]);
    return read_client_token_file(loader, values[CLIENT], "auth.client_token_file") &&
           read_admin_token_file(loader, values[ADMIN], "auth.admin_token_file");
}

bool read_tls(struct loader *loader, const cJSON *value, const char *name)
{
    enum {
        CERTIFICATE,
        KEY
    };
    static const char *const members[] = {"certificate_file", "key_file"};
    const cJSON *values[LENGTH_OF(members)] = {0};
    struct tls_files files = {0};
    if (!READ_MEMBERS(loader, value, members, values) ||
        !read_path(loader, values[CERTIFICATE], members[CERTIFICATE], &files.certificate) ||
        !read_path(loader, values[KEY], members[KEY], &files.key))
        return FAIL_IN(loader->error, "%s: ", name);
    if (!files.certificate || !files.key)
        return FAIL(loader->error, "%s needs both certificate_file and key_file", name);
    loader->config->tls = tls_context_create(&files, false, loader->error);
    return loader->config->tls || FAIL_IN(loader->error, "%s: ", name);
}

static bool load_token(struct loader *loader, const char *path, const char *credential,
                       struct fingerprint *fingerprint)
{
    char found[PATH_MAX];
    const char *credentials = getenv("CREDENTIALS_DIRECTORY");
    if (!path && credentials && loader->settings->access.auth != AUTH_NONE) {
        snprintf(found, sizeof(found), "%s/%s", credentials, credential);
        path = access(found, F_OK) == 0 || errno != ENOENT ? found : NULL;
    }
    if (!path)
        return true;

    struct buffer file = {0};
    struct text token;
    bool read = read_secret(loader, path, &file, &token);
    if (read) {
        *fingerprint = fingerprint_of(&loader->settings->seed, token);
        loader->settings->access.auth = AUTH_TOKENS;
    }
    if (file.bytes)
        sodium_memzero(file.bytes, file.length);
    buffer_finish(&file);
    return read;
}

bool load_tokens(struct loader *loader)
{
    struct access *access = &loader->settings->access;
    if (!load_token(loader, loader->client_token_file, "client-token", &access->client_token) ||
        !load_token(loader, loader->admin_token_file, "admin-token", &access->admin_token))
        return false;
    return !access->client_token.present ||
           access_role(access, &access->client_token) == ROLE_CLIENT ||
           FAIL(loader->error, "the client and admin tokens are the same, so every client would be "
                               "an admin; to have one token, give only the admin's");
}
