#include "base/text.h"

#include <stdint.h>

size_t utf8_character_length(struct text text)
{
    static const uint32_t smallest_of_length[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text.bytes;
    if (bytes[0] < 0x80)
        return 1;

    size_t length = bytes[0] < 0xE0 ? 2 : bytes[0] < 0xF0 ? 3 : 4;
    if (bytes[0] < 0xC0 || bytes[0] > 0xF4 || length > text.length)
        return 0;
    uint32_t code = bytes[0] & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3FU);
    }
    bool surrogate = code >= 0xD800 && code <= 0xDFFF;
    return code < smallest_of_length[length] || code > 0x10FFFF || surrogate ? 0 : length;
}

bool text_is_utf8(struct text text)
{
    while (text.length > 0) {
        size_t length = utf8_character_length(text);
        if (length == 0 || text.bytes[0] == '\0')
            return false;
        text = text_after(text, length);
    }
    return true;
}

int hex_digit_value(char digit)
{
    int letter = (digit | 0x20) - 'a';
    if (is_digit(digit))
        return digit - '0';
    return letter >= 0 && letter < 6 ? letter + 10 : -1;
}

struct text percent_decode(struct text text, char plus_stands_for, char *room)
{
    size_t length = 0;
    for (size_t i = 0; i < text.length; i++) {
        int byte = text.bytes[i] == '+' ? plus_stands_for : text.bytes[i];
        if (byte == '%') {
            int high = i + 2 < text.length ? hex_digit_value(text.bytes[i + 1]) : -1;
            int low = high >= 0 ? hex_digit_value(text.bytes[i + 2]) : -1;
            if (low < 0)
                return (struct text){0};
            byte = high * 16 + low;
            i += 2;
        }
        room[length++] = (char)byte;
    }
    return (struct text){room, length};
}
