#include "config/config.h"

#include "base/log.h"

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
    if (config->settings->access.auth == AUTH_UNSET && !address_is_private(address))
        return FAIL(error,
                    "%s reaches beyond loopback, and auth is unset: give token files, or say "
                    "\"auth\":\"none\" (--auth none) to let in everyone who can reach it",
                    address_name(address).text);
    return !address->tls || config->tls ||
           FAIL(error, "%s needs \"tls\" with certificate_file and key_file",
                address_name(address).text);
}

static bool same_store(const struct redis_options *a, const struct redis_options *b)
{
    bool same = a->address_count == b->address_count && same_string(a->username, b->username) &&
                same_string(a->password, b->password) && same_string(a->prefix, b->prefix) &&
                same_string(a->primary, b->primary) && a->database == b->database &&
                same_string(a->server_name, b->server_name) && !a->tls == !b->tls &&
                a->timeout_us == b->timeout_us;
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
