/* The configuration, once it is loaded. */
#pragma once

#include "net/listener.h"
#include "policy/settings.h"
#include "store/redis/options.h"

struct config {
    /* What a reload replaces. */
    struct settings *settings;
    struct tls_context *tls;

    /* What needs a restart. */
    struct address *addresses;
    size_t address_count;
    size_t workers;
    size_t max_memory_mb;
    const char *state_dir;
    struct redis_options redis; /* unused if it has no address */

    struct arena arena;
};

void config_finish(struct config *config);

/* Whether this configuration may serve at that address. */
bool config_allows(const struct config *config, const struct address *address, struct error *error);
/* Logs each setting that differs and cannot change while running. */
void config_warn_of_restart(const struct config *running, const struct config *wanted);
