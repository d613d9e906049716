#include "protocol/query.h"

static bool unescape(struct arena *arena, struct text text, const char **string,
                     struct error *error)
{
    char *bytes = arena_allocate(arena, text.length + 1);
    if (!bytes)
        return FAIL_NO_MEMORY(error);
    size_t length = 0;
    for (size_t i = 0; i < text.length; i++) {
        int byte = text.bytes[i] == '+' ? ' ' : text.bytes[i];
        if (byte == '%') {
            int high = i + 2 < text.length ? hex_digit_value(text.bytes[i + 1]) : -1;
            int low = high >= 0 ? hex_digit_value(text.bytes[i + 2]) : -1;
            if (low < 0)
                return FAIL(error, "a %% in the query must be followed by two hex digits");
            byte = high * 16 + low;
            i += 2;
        }
        bytes[length++] = (char)byte;
    }
    bytes[length] = '\0';
    *string = bytes;
    return text_is_utf8((struct text){bytes, length}) ||
           FAIL(error, "the query must be UTF-8 without NUL");
}

static bool add_parameters(struct arena *arena, cJSON *object, struct text query,
                           struct error *error)
{
    while (query.length > 0) {
        struct text pair = text_split(&query, '&');
        const char *name;
        const char *value;
        if (pair.length == 0)
            continue;
        if (!unescape(arena, text_split(&pair, '='), &name, error) ||
            !unescape(arena, pair, &value, error))
            return false;
        if (!json_add_raw(arena, object, name, value))
            return FAIL_NO_MEMORY(error);
    }
    return true;
}

const cJSON *query_parse(struct arena *arena, struct text query, struct error *error)
{
    cJSON *object = arena_allocate(arena, sizeof(*object));
    if (!object) {
        *error = error_no_memory;
        return NULL;
    }
    *object = (cJSON){.type = cJSON_Object};
    return add_parameters(arena, object, query, error) ? object : NULL;
}
