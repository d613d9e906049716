#include "protocol/http/query.h"

static bool unescape(struct arena *arena, struct text text, struct text *string,
                     struct error *error)
{
    char *bytes = arena_allocate(arena, text.length);
    if (!bytes)
        return FAIL_NO_MEMORY(error);
    *string = percent_decode(text, ' ', bytes);
    if (!string->bytes)
        return FAIL(error, "a %% in the query must be followed by two hex digits");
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
