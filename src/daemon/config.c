#include "daemon/config.h"

#include "base/log.h"
#include "daemon/loader.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>

#define MAX_FILE_BYTES ((size_t)256 << 20)
#define MAX_FILE_TOKENS 20000000
#define MAX_WORKERS 256
#define MAX_MEMORY_MB 1048576
#define DEFAULT_MEMORY_MB 1024
#define DEFAULT_ADDRESS "127.0.0.1:8429"

bool read_listen(struct loader *loader, const cJSON *value, const char *name)
{
    struct config *config = loader->config;
    config->address_count = 0;
    config->addresses = allocate_for_each(loader, &config->arena, value, sizeof(struct address));
    if (!config->addresses)
        return false;
    for (const cJSON *item = first_of(value); item; item = next_of(value, item)) {
        const char *text;
        if (!read_string(item, "an address", &text, loader->error) ||
            !address_parse(text_of(text), &config->addresses[config->address_count++],
                           loader->error))
            return FAIL_IN(loader->error, "%s: ", name);
    }
    return config->address_count > 0 || FAIL(loader->error, "%s must list an address", name);
}

static bool read_size(struct loader *loader, const cJSON *value, const char *name, int64_t max,
                      size_t *size)
{
    int64_t whole = 0;
    bool valid = read_whole(value, name, 1, max, &whole, loader->error);
    *size = (size_t)whole;
    return valid;
}

bool read_workers(struct loader *loader, const cJSON *value, const char *name)
{
    return read_size(loader, value, name, MAX_WORKERS, &loader->config->workers);
}

bool read_max_memory(struct loader *loader, const cJSON *value, const char *name)
{
    return read_size(loader, value, name, MAX_MEMORY_MB, &loader->config->max_memory_mb);
}

bool read_state_dir(struct loader *loader, const cJSON *value, const char *name)
{
    return read_path(loader, value, name, &loader->config->state_dir);
}

static bool read_defaults(struct loader *loader)
{
    cpu_set_t usable;
    int cpus = sched_getaffinity(0, sizeof(usable), &usable) == 0 ? CPU_COUNT(&usable) : 1;
    loader->config->workers = (size_t)MIN(cpus, MAX_WORKERS);
    loader->config->max_memory_mb = DEFAULT_MEMORY_MB;
    return read_listen(loader, &(cJSON){.type = cJSON_Raw, .valuestring = DEFAULT_ADDRESS}, "");
}

static bool read_file(struct loader *loader, const char *path, struct buffer *text)
{
    const char *slash = strrchr(path, '/');
    loader->directory = text_between(path, slash ? slash + 1 : path);
    json_blank_comments(text->bytes, text->length);
    const cJSON *root =
        json_parse(&loader->scratch, buffer_text(text), MAX_FILE_TOKENS, loader->error);

    const char *keys[OPTION_ROWS];
    const cJSON *values[OPTION_ROWS] = {0};
    struct json_names names = {keys, OPTION_ROWS, 0};
    for (size_t i = 0; i < OPTION_ROWS; i++) {
        keys[i] = option_rows[i].key ? option_rows[i].key : "";
        names.allowed |= option_rows[i].key ? 1U << i : 0;
    }
    if (!root || !json_members(root, names, values, loader->error))
        return false;
    for (size_t i = 0; i < OPTION_ROWS; i++) {
        if (values[i] && !option_rows[i].read(loader, values[i], keys[i]))
            return false;
    }
    return true;
}

static bool read_flags(struct loader *loader, const struct flags *flags)
{
    loader->directory = text_of("");
    for (size_t i = 0; i < OPTION_ROWS; i++) {
        const struct option_row *row = &option_rows[i];
        const cJSON *given = &flags->values[i];
        if (!given->child)
            continue;
        char name[32];
        snprintf(name, sizeof(name), "--%s", row->flag);
        if (row->read != read_listen && given->child->next)
            return FAIL(loader->error, "%s is given more than once", name);
        if (!row->read(loader, row->read == read_listen ? given : given->child, name))
            return false;
    }
    return true;
}

static bool choose_state_dir(struct loader *loader)
{
    struct config *config = loader->config;
    if (config->redis.address_count > 0)
        return !config->state_dir ||
               FAIL(loader->error, "state_dir cannot be used with store, which keeps the buckets");
    if (!config->state_dir)
        config->state_dir = getenv("STATE_DIRECTORY");
    return true;
}

static bool load(struct loader *loader, const struct flags *flags, struct buffer *text)
{
    const char *path = flags->config_path;
    if (!read_defaults(loader))
        return false;
    if (path && !read_file(loader, path, text))
        return FAIL_IN(loader->error, "%s: ", path);
    if (!read_flags(loader, flags))
        return false;
    if (!load_policies(loader) || !load_gates(loader) || !choose_state_dir(loader))
        return path && FAIL_IN(loader->error, "%s: ", path);
    /* A replay serves nobody, and whoever runs it may not be able to read the tokens. */
    return flags->command == COMMAND_REPLAY || load_tokens(loader);
}

bool config_load_text(struct config *config, const struct flags *flags, const struct rl_seed *seed,
                      struct buffer *text, struct error *error)
{
    *config = (struct config){.settings = settings_create(seed)};
    struct loader loader = {.config = config, .settings = config->settings, .error = error};
    bool loaded = config->settings ? load(&loader, flags, text) : FAIL_NO_MEMORY(error);
    arena_finish(&loader.scratch);
    return loaded;
}

bool config_load(struct config *config, const struct flags *flags, const struct rl_seed *seed,
                 struct error *error)
{
    *config = (struct config){0};
    struct buffer text = {0};
    bool loaded = !flags->config_path || buffer_read_file(&text, flags->config_path, MAX_FILE_BYTES)
                      ? config_load_text(config, flags, seed, &text, error)
                      : FAIL(error, "cannot read %s: %s", flags->config_path, strerror(errno));
    buffer_finish(&text);
    return loaded;
}

void config_finish(struct config *config)
{
    settings_release(config->settings);
    tls_context_destroy(config->tls);
    tls_context_destroy(config->redis.tls);
    arena_finish(&config->arena);
    *config = (struct config){0};
}

bool config_allows(const struct config *config, const struct address *address, struct error *error)
{
    if (config->settings->auth == AUTH_UNSET && !address_is_private(address))
        return FAIL(error,
                    "%s reaches beyond loopback, and auth is unset: give token files, or say "
                    "\"auth\":\"none\" (--auth none) to let in everyone who can reach it",
                    address_name(address).text);
    return !address->tls || config->tls ||
           FAIL(error, "%s needs \"tls\" with certificate_file and key_file",
                address_name(address).text);
}

static bool same_string(const char *a, const char *b)
{
    return a == b || (a && b && strcmp(a, b) == 0);
}

static bool same_store(const struct redis_options *a, const struct redis_options *b)
{
    bool same = a->address_count == b->address_count && same_string(a->username, b->username) &&
                same_string(a->password, b->password) && same_string(a->prefix, b->prefix) &&
                !a->tls == !b->tls && a->timeout_us == b->timeout_us;
    for (size_t i = 0; same && i < a->address_count; i++)
        same = same_string(a->addresses[i].host, b->addresses[i].host) &&
               a->addresses[i].port == b->addresses[i].port;
    return same;
}

void config_warn_of_restart(const struct config *running, const struct config *wanted)
{
    bool same_addresses = running->address_count == wanted->address_count;
    for (size_t i = 0; same_addresses && i < running->address_count; i++)
        same_addresses = same_string(address_name(&running->addresses[i]).text,
                                     address_name(&wanted->addresses[i]).text);
    const char *const changed[] = {
        same_addresses ? NULL : "listen",
        running->workers == wanted->workers ? NULL : "workers",
        running->max_memory_mb == wanted->max_memory_mb ? NULL : "max_memory_mb",
        same_string(running->state_dir, wanted->state_dir) ? NULL : "state_dir",
        same_store(&running->redis, &wanted->redis) ? NULL : "store",
    };
    for (size_t i = 0; i < LENGTH_OF(changed); i++) {
        if (changed[i])
            log_line(LOG_WARNING, "the change to %s needs a restart", changed[i]);
    }
}
