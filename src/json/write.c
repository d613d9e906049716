#include "json/write.h"

void json_put_string(struct buffer *out, struct text text)
{
    buffer_put(out, "\"");
    while (text.length > 0) {
        unsigned char first = (unsigned char)text.bytes[0];
        size_t length = utf8_character_length(text);
        if (length == 0)
            buffer_put(out, "\\ufffd");
        else if (first == '"' || first == '\\')
            buffer_append(out, (char[]){'\\', text.bytes[0]}, 2);
        else if (first < ' ' || first == 0x7F)
            buffer_printf(out, "\\u%04x", first);
        else
            buffer_append(out, text.bytes, length);
        text = text_after(text, length ? length : 1);
    }
    buffer_put(out, "\"");
}

void json_put_error(struct buffer *out, const struct error *error)
{
    buffer_put(out, "{\"error\":{\"code\":\"");
    buffer_put(out, error_kinds[error->code].name);
    buffer_put(out, "\",\"message\":");
    json_put_string(out, text_of(error->message));
    buffer_put(out, "}}");
}
