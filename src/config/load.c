#include "config/load.h"

#include "config/loader.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>

#define MAX_FILE_BYTES ((size_t)256 << 20)
#define DEFAULT_MEMORY_MB 1024
#define DEFAULT_ADDRESS "127.0.0.1:8429"

static bool read_defaults(struct loader *loader)
{
    cpu_set_t usable;
    int cpus = sched_getaffinity(0, sizeof(usable), &usable) == 0 ? CPU_COUNT(&usable) : 1;
    loader->config->workers = (size_t)MIN(cpus, MAX_WORKERS);
    loader->config->max_memory_mb = DEFAULT_MEMORY_MB;
    cJSON address = {
        .type = cJSON_Raw, .valuestring = DEFAULT_ADDRESS, .valueint = sizeof(DEFAULT_ADDRESS) - 1};
    return read_listen(loader, &address, "");
}

static bool read_file(struct loader *loader, const char *path, struct buffer *text)
{
    const char *slash = strrchr(path, '/');
    loader->directory = text_between(path, slash ? slash + 1 : path);
    json_blank_comments(text->bytes, text->length);
    cJSON document;
    if (!json_read_document(buffer_text(text), &loader->scratch, &document, loader->error))
        return false;
    const cJSON *root = json_outline(&loader->scratch, &document, loader->error);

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
        if (!values[i])
            continue;
        /* Policies can be far too large for a tree. */
        const cJSON *value = (option_rows[i].read == note_policies ? json_outline : json_tree)(
            &loader->scratch, values[i], loader->error);
        if (!value)
            return FAIL_IN(loader->error, "%s: ", keys[i]);
        if (!option_rows[i].read(loader, value, keys[i]))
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

bool config_load_text(struct config *config, const struct flags *flags, const struct seed *seed,
                      struct buffer *text, struct error *error)
{
    *config = (struct config){.settings = settings_create(seed)};
    struct loader loader = {.config = config, .settings = config->settings, .error = error};
    bool loaded = config->settings ? load(&loader, flags, text) : FAIL_NO_MEMORY(error);
    arena_finish(&loader.scratch);
    return loaded;
}

bool config_load(struct config *config, const struct flags *flags, const struct seed *seed,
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
