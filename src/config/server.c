/* "listen", "workers", "max_memory_mb" and "state_dir": what the process takes of its machine. */
#include "config/loader.h"

#define MAX_MEMORY_MB 1048576

bool read_listen(struct loader *loader, const cJSON *value, const char *name)
{
    struct config *config = loader->config;
    config->address_count = 0;
    config->addresses = allocate_for_each(loader, &config->arena, value, sizeof(struct address));
    if (!config->addresses)
        return false;
    for (const cJSON *item = first_of(value); item; item = next_of(value, item)) {
        struct text text;
        if (!read_string(item, "an address", &text, loader->error) ||
            !address_parse(text, &config->addresses[config->address_count++], loader->error))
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
