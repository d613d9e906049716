/* "store": where Redis is, and how to speak to it. */
#include "base/decimal.h"
#include "config/loader.h"

#define DEFAULT_PORT 6379
#define DEFAULT_SENTINEL_PORT 26379
#define DEFAULT_PREFIX "ratelimitd:"
#define DEFAULT_TIMEOUT_US 100000

enum {
    REDIS,
    SENTINELS,
    PRIMARY,
    USERNAME,
    PASSWORD_FILE,
    PREFIX,
    TIMEOUT,
    TLS,
    MEMBER_COUNT
};
static const char *const members[] = {"redis",         "sentinels", "primary", "username",
                                      "password_file", "prefix",    "timeout", "tls"};

/* What a URL says beside the address. */
struct url_settings {
    const char *username;
    const char *password;
    int64_t database;
    bool wants_tls;
};

/* `address` comes with the usual port. */
static bool parse_address(struct text text, struct redis_address *address)
{
    struct text host;
    struct text port;
    int64_t number = address->port;
    if (memchr(text.bytes, '@', text.length) || !split_host_port(text, &host, &port) ||
        host.length > MAX_HOST_BYTES ||
        (port.length > 0 && !decimal_parse_integer(port, 1, UINT16_MAX, &number)))
        return false;
    memcpy(address->host, host.bytes, host.length);
    address->port = (uint16_t)number;
    return true;
}

static bool read_credential(struct loader *loader, struct text text, const char **credential)
{
    if (text.length == 0)
        return true;
    char *room = arena_allocate(&loader->config->arena, text.length + 1);
    if (!room)
        return FAIL_NO_MEMORY(loader->error);
    text = percent_decode(text, '+', room);
    if (!text.bytes || memchr(text.bytes, '\0', text.length))
        return FAIL(loader->error, "a %% in a URL must be followed by two hex digits, and not 00");
    room[text.length] = '\0';
    *credential = room;
    return true;
}

/* No message quotes the text, which may hold a password. */
static bool read_address(struct loader *loader, struct text text, struct redis_address *address,
                         struct url_settings *url)
{
    url->wants_tls = text_skip_prefix(&text, "rediss://");
    if (!url->wants_tls && !text_skip_prefix(&text, "redis://"))
        return parse_address(text, address) ||
               FAIL(loader->error, "it must be HOST:PORT, like \"127.0.0.1:6379\", or a URL that "
                                   "starts with redis:// or rediss://");

    const char *at = memrchr(text.bytes, '@', text.length);
    struct text login = text_between(text.bytes, at ? at : text.bytes);
    text = text_after(text, login.length + (at != NULL));
    if (memchr(text.bytes, '?', text.length))
        return FAIL(loader->error, "a URL takes no query: settings are members of store");
    if (!parse_address(text_split(&text, '/'), address))
        return FAIL(loader->error, "a URL is like redis://USER:PASSWORD@HOST:PORT/DATABASE");
    if (text.length > 0 && !decimal_parse_integer(text, 0, INT32_MAX, &url->database))
        return FAIL(loader->error, "a URL's path must be the number of a database");
    return read_credential(loader, text_split(&login, ':'), &url->username) &&
           read_credential(loader, login, &url->password);
}

static bool read_addresses(struct loader *loader, const cJSON *list, const char *name,
                           struct url_settings *first)
{
    struct redis_options *redis = &loader->config->redis;
    if (!list || !first_of(list))
        return FAIL(loader->error, "%s must list an address, like \"127.0.0.1:6379\"", name);
    struct redis_address *addresses =
        allocate_for_each(loader, &loader->config->arena, list, sizeof(*addresses));
    redis->addresses = addresses;
    for (const cJSON *item = first_of(list); addresses && item; item = next_of(list, item)) {
        size_t index = redis->address_count++;
        struct url_settings settings = {0};
        addresses[index].port = redis->primary ? DEFAULT_SENTINEL_PORT : DEFAULT_PORT;
        if (!read_address(loader, json_is(item, cJSON_String) ? json_text(item) : text_of(""),
                          &addresses[index], &settings))
            return FAIL_IN(loader->error, "%s[%zu]: ", name, index);
        if (index == 0)
            *first = settings;
        if (!same_string(settings.username, first->username) ||
            !same_string(settings.password, first->password) ||
            settings.database != first->database || settings.wants_tls != first->wants_tls)
            return FAIL(loader->error, "%s[%zu] must have the scheme, login and database of %s[0]",
                        name, index, name);
    }
    return addresses != NULL;
}

static bool read_servers(struct loader *loader, const cJSON *const *values,
                         struct url_settings *url)
{
    if (values[REDIS] && values[SENTINELS])
        return FAIL(loader->error, "redis cannot be used with sentinels, which say where it is");
    if (!values[SENTINELS] != !values[PRIMARY])
        return FAIL(loader->error, "sentinels and primary, the name they know it by, go together");
    size_t member = values[SENTINELS] ? SENTINELS : REDIS;
    return copy_string(loader, values[PRIMARY], members[PRIMARY], &loader->config->redis.primary) &&
           read_addresses(loader, values[member], members[member], url);
}

static bool read_password(struct loader *loader, const cJSON *value)
{
    struct redis_options *redis = &loader->config->redis;
    const char *path = NULL;
    if (!value)
        return !redis->username || redis->password ||
               FAIL(loader->error, "username needs password_file, or a password in the URL");
    if (redis->password)
        return FAIL(loader->error, "password_file cannot be used with a password in the URL");
    struct buffer file = {0};
    struct text secret;
    bool read = read_path(loader, value, members[PASSWORD_FILE], &path) &&
                read_secret(loader, path, &file, &secret);
    if (read)
        redis->password = arena_copy(&loader->config->arena, secret);
    buffer_finish(&file);
    return read && (redis->password || FAIL_NO_MEMORY(loader->error));
}

static bool read_client_tls(struct loader *loader, const cJSON *value, bool is_wanted)
{
    static const char *const names[] = {"ca_file", "certificate_file", "key_file", "server_name"};
    const cJSON *values[LENGTH_OF(names)] = {0};
    struct tls_files files = {0};
    if (value && json_is(value, cJSON_False))
        return !is_wanted || FAIL(loader->error, "tls cannot be false with a rediss:// URL");
    if (!value && !is_wanted)
        return true;
    if ((value && !json_is(value, cJSON_True) && !READ_MEMBERS(loader, value, names, values)) ||
        !read_path(loader, values[0], names[0], &files.authorities) ||
        !read_path(loader, values[1], names[1], &files.certificate) ||
        !read_path(loader, values[2], names[2], &files.key) ||
        !copy_string(loader, values[3], names[3], &loader->config->redis.server_name))
        return FAIL_IN(loader->error, "tls: ");
    if (values[3] && !*loader->config->redis.server_name)
        return FAIL(loader->error, "tls: server_name must not be empty");
    if (!files.certificate != !files.key)
        return FAIL(loader->error, "tls: certificate_file and key_file go together");
    loader->config->redis.tls = tls_context_create(&files, true, loader->error);
    return loader->config->redis.tls || FAIL_IN(loader->error, "tls: ");
}

static bool read_store_members(struct loader *loader, const cJSON *const *values)
{
    struct redis_options *redis = &loader->config->redis;
    *redis = (struct redis_options){.prefix = DEFAULT_PREFIX, .timeout_us = DEFAULT_TIMEOUT_US};
    if (!copy_string(loader, values[PREFIX], members[PREFIX], &redis->prefix))
        return false;
    /* Braces would choose the Cluster slot for all buckets at once. */
    if (strlen(redis->prefix) > MAX_PREFIX_BYTES || strpbrk(redis->prefix, "{}"))
        return FAIL(loader->error, "prefix must be up to 128 bytes long, without { or }");
    struct url_settings url = {0};
    if (!read_servers(loader, values, &url))
        return false;
    if (url.username && values[USERNAME])
        return FAIL(loader->error, "username cannot be used with a user in the URL");
    redis->username = url.username;
    redis->password = url.password;
    redis->database = url.database;
    return copy_string(loader, values[USERNAME], members[USERNAME], &redis->username) &&
           read_password(loader, values[PASSWORD_FILE]) &&
           (!values[TIMEOUT] ||
            read_period(values[TIMEOUT], members[TIMEOUT], &redis->timeout_us, loader->error)) &&
           read_client_tls(loader, values[TLS], url.wants_tls);
}

bool read_store(struct loader *loader, const cJSON *value, const char *name)
{
    const cJSON *values[MEMBER_COUNT] = {0};
    return (READ_MEMBERS(loader, value, members, values) && read_store_members(loader, values)) ||
           FAIL_IN(loader->error, "%s: ", name);
}
