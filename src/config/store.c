/* "store": where Redis is, and how to speak to it. */
#include "base/decimal.h"
#include "config/loader.h"

#define DEFAULT_PREFIX "ratelimitd:"
#define DEFAULT_TIMEOUT_US 100000
#define MAX_PREFIX_BYTES 128

enum {
    REDIS,
    USERNAME,
    PASSWORD_FILE,
    PREFIX,
    TIMEOUT,
    TLS,
    MEMBER_COUNT
};
static const char *const members[] = {"redis",  "username", "password_file",
                                      "prefix", "timeout",  "tls"};

static bool read_address(const cJSON *item, struct redis_address *address)
{
    struct text host;
    struct text port;
    int64_t number = 6379;
    if (!json_is(item, cJSON_String) || !split_host_port(json_text(item), &host, &port) ||
        host.length > MAX_HOST_BYTES ||
        (port.length > 0 && !decimal_parse_integer(port, 1, UINT16_MAX, &number)))
        return false;
    memcpy(address->host, host.bytes, host.length);
    address->port = (uint16_t)number;
    return true;
}

static bool read_addresses(struct loader *loader, const cJSON *list)
{
    struct redis_options *redis = &loader->config->redis;
    if (!list || !first_of(list))
        return FAIL(loader->error, "redis must list an address, like \"127.0.0.1:6379\"");
    struct redis_address *addresses =
        allocate_for_each(loader, &loader->config->arena, list, sizeof(*addresses));
    redis->addresses = addresses;
    for (const cJSON *item = first_of(list); addresses && item; item = next_of(list, item)) {
        if (!read_address(item, &addresses[redis->address_count]))
            return FAIL(loader->error, "redis[%zu] must be HOST:PORT, like \"127.0.0.1:6379\"",
                        redis->address_count);
        redis->address_count++;
    }
    return addresses != NULL;
}

static bool read_password(struct loader *loader, const cJSON *value)
{
    struct redis_options *redis = &loader->config->redis;
    const char *path = NULL;
    if (!value)
        return !redis->username || FAIL(loader->error, "username needs password_file");
    struct buffer file = {0};
    struct text secret;
    bool read = read_path(loader, value, members[PASSWORD_FILE], &path) &&
                read_secret(loader, path, &file, &secret);
    if (read)
        redis->password = arena_copy(&loader->config->arena, secret);
    buffer_finish(&file);
    return read && (redis->password || FAIL_NO_MEMORY(loader->error));
}

static bool read_client_tls(struct loader *loader, const cJSON *value)
{
    static const char *const names[] = {"ca_file", "certificate_file", "key_file"};
    const cJSON *values[LENGTH_OF(names)] = {0};
    struct tls_files files = {0};
    if (!value || json_is(value, cJSON_False))
        return true;
    if ((!json_is(value, cJSON_True) && !READ_MEMBERS(loader, value, names, values)) ||
        !read_path(loader, values[0], names[0], &files.authorities) ||
        !read_path(loader, values[1], names[1], &files.certificate) ||
        !read_path(loader, values[2], names[2], &files.key))
        return FAIL_IN(loader->error, "tls: ");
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
    return read_addresses(loader, values[REDIS]) &&
           copy_string(loader, values[USERNAME], members[USERNAME], &redis->username) &&
           read_password(loader, values[PASSWORD_FILE]) &&
           (!values[TIMEOUT] ||
            read_period(values[TIMEOUT], members[TIMEOUT], &redis->timeout_us, loader->error)) &&
           read_client_tls(loader, values[TLS]);
}

bool read_store(struct loader *loader, const cJSON *value, const char *name)
{
    const cJSON *values[MEMBER_COUNT] = {0};
    return (READ_MEMBERS(loader, value, members, values) && read_store_members(loader, values)) ||
           FAIL_IN(loader->error, "%s: ", name);
}
