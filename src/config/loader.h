/* What the readers of the configuration's parts share. */
#pragma once

#include "config/config.h"
#include "json/values.h"

#define MAX_WORKERS 256
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."

struct loader {
    struct config *config;
    struct settings *settings;
    struct error *error;
    struct arena scratch;
    struct text directory; /* of the file being read, with its slash; empty for flags */

    /* Gathered from flags and file, and acted on once both are read. */
    const cJSON *policies;
    const cJSON *gates;
    const cJSON *limit_flags[3];
    size_t limit_flag_count;
    struct recent_limits recent_limits;
    const char *client_token_file;
    const char *admin_token_file;
    bool has_auth_none_flag;
};

typedef bool option_reader(struct loader *loader, const cJSON *value, const char *name);

option_reader read_listen, read_workers, read_max_memory, read_state_dir, read_auth,
    read_client_token_file, read_admin_token_file, read_tls, read_store, read_gate_callers,
    read_trusted_proxies, note_policies, note_gates, note_limit_flag;

bool load_policies(struct loader *loader);
bool load_gates(struct loader *loader);
bool load_tokens(struct loader *loader);

/* json_members for an object that allows all of `names`, which is an array. */
#define READ_MEMBERS(loader, object, names, values)                                                \
    json_members(object, (struct json_names){names, LENGTH_OF(names), UINT32_MAX}, values,         \
                 (loader)->error)

/* Zeroed room in the arena for one item of this size for each in the list, or for a lone value. */
void *allocate_for_each(struct loader *loader, struct arena *arena, const cJSON *list, size_t size);
/* A lone value counts as a list of one. */
static inline const cJSON *first_of(const cJSON *list)
{
    return json_is(list, cJSON_Array) ? list->child : list;
}

static inline const cJSON *next_of(const cJSON *list, const cJSON *item)
{
    return item == list ? NULL : item->next;
}

/* Both take an absent value, and copy into the configuration. */
bool copy_string(struct loader *loader, const cJSON *value, const char *name, const char **string);
bool read_path(struct loader *loader, const cJSON *value, const char *name, const char **path);
/* A file's one line, without the space around it. The caller wipes and finishes `file`. */
bool read_secret(struct loader *loader, const char *path, struct buffer *file, struct text *secret);
/* A name of a policy or a gate. */
bool check_name(struct loader *loader, const char *name);

/* Returns an item that is there twice, or NULL. */
const void *sort_and_find_repeat(void *items, size_t count, size_t size,
                                 int (*compare)(const void *, const void *));
