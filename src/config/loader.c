#include "config/loader.h"

#include <errno.h>
#include <stdlib.h>

#define MAX_SECRET_BYTES 4096

void *allocate_for_each(struct loader *loader, struct arena *arena, const cJSON *list, size_t size)
{
    void *items = arena_zeroed(arena, ((size_t)cJSON_GetArraySize(list) + 1) * size);
    if (!items)
        *loader->error = error_no_memory;
    return items;
}

bool copy_string(struct loader *loader, const cJSON *value, const char *name, const char **string)
{
    struct text text;
    if (!value)
        return true;
    if (!read_string(value, name, &text, loader->error))
        return false;
    *string = arena_copy(&loader->config->arena, text);
    return *string || FAIL_NO_MEMORY(loader->error);
}

bool read_path(struct loader *loader, const cJSON *value, const char *name, const char **path)
{
    struct text given;
    if (!value)
        return true;
    if (!read_string(value, name, &given, loader->error))
        return false;
    struct buffer whole = {0};
    if (given.bytes[0] != '/')
        buffer_put_text(&whole, loader->directory);
    buffer_put_text(&whole, given);
    *path = whole.failed ? NULL : arena_copy(&loader->config->arena, buffer_text(&whole));
    buffer_finish(&whole);
    return *path || FAIL_NO_MEMORY(loader->error);
}

bool read_secret(struct loader *loader, const char *path, struct buffer *file, struct text *secret)
{
    if (!buffer_read_file(file, path, MAX_SECRET_BYTES))
        return FAIL(loader->error, "cannot read %s: %s", path, strerror(errno));
    *secret = text_trim(text_without_bom(buffer_text(file)));
    if (secret->length == 0)
        return FAIL(loader->error, "%s is empty", path);
    if (!text_is_utf8(*secret) || memchr(secret->bytes, '\n', secret->length) ||
        memchr(secret->bytes, '\r', secret->length))
        return FAIL(loader->error, "%s must hold one line of UTF-8 text", path);
    return true;
}

bool check_name(struct loader *loader, const char *name)
{
    size_t length = strspn(name, NAME_CHARACTERS);
    return (length > 0 && length <= MAX_POLICY_NAME_BYTES && name[length] == '\0') ||
           FAIL(loader->error, "a name must be 1 to 64 letters, digits, _, - or .");
}

const void *sort_and_find_repeat(void *items, size_t count, size_t size,
                                 int (*compare)(const void *, const void *))
{
    qsort(items, count, size, compare);
    for (size_t i = 1; i < count; i++) {
        const char *item = (char *)items + i * size;
        if (compare(item - size, item) == 0)
            return item;
    }
    return NULL;
}
