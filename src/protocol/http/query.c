#include "protocol/http/query.h"

static bool unescape(struct arena *arena, struct text text, struct text *string,
                     struct error *error)
{
    char *bytes = arena_allocate(arena, text.length);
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
    *string = (struct text){bytes, length};
    return text_is_utf8(*string) || FAIL(error, "the query must be UTF-8 without NUL");
}

bool query_read(struct fields *fields, struct text query, struct arena *arena, struct error *error)
{
    fields_init(fields);
    while (query.length > 0) {
        struct text pair = text_split(&query, '&');
        struct text name;
        struct text value;
        if (pair.length == 0)
            continue;
        if (!unescape(arena, text_split(&pair, '='), &name, error) ||
            !unescape(arena, pair, &value, error))
            return false;
        fields_add_text(fields, name, value);
    }
    return true;
}
