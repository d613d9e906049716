/* The configuration: flags over a file over defaults, checked as a whole. */
#pragma once

#include "api/settings.h"
#include "daemon/options.h"
#include "net/listener.h"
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

/* Finish it even on failure. */
bool config_load(struct config *config, const struct flags *flags, const struct rl_seed *seed,
                 struct error *error);
/* The same, with the text of the file that the flags name. Its comments are blanked in place. */
bool config_load_text(struct config *config, const struct flags *flags, const struct rl_seed *seed,
                      struct buffer *text, struct error *error);
void config_finish(struct config *config);

/* Whether this configuration may serve at that address. */
bool config_allows(const struct config *config, const struct address *address, struct error *error);
/* Logs each setting that differs and cannot change while running. */
void config_warn_of_restart(const struct config *running, const struct config *wanted);
