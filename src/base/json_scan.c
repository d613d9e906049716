#include "base/json_scan.h"

#include "base/decimal.h"

#include <endian.h>
#include <stdint.h>
#include <sys/param.h>

void json_syntax_error(const struct json_cursor *cursor, const char *at, const char *problem,
                       struct error *error)
{
    struct text document = text_between(cursor->start, cursor->end);
    if (memchr(document.bytes, '\0', MIN(document.length, 4)))
        problem = "a NUL, as in UTF-16; the text must be UTF-8";

    size_t line = 1;
    size_t column = 1;
    for (const char *byte = cursor->start; byte < at; byte++) {
        line += *byte == '\n';
        column = *byte == '\n' ? 1 : column + ((*byte & 0xC0) != 0x80);
    }
    error_set(error, ERROR_INVALID_REQUEST, "invalid JSON at line %zu, column %zu: %s", line,
              column, problem);
}

/* Each scan_ function moves `*at` past its token and returns NULL, or says what is wrong there. */

static int32_t unicode_escape(struct text text)
{
    if (text.length < 6 || !text_starts_with(text, "\\u"))
        return -1;
    int32_t code = 0;
    for (size_t i = 2; i < 6 && code >= 0; i++) {
        int digit = hex_digit_value(text.bytes[i]);
        code = digit < 0 ? -1 : code * 16 + digit;
    }
    return code;
}

static const char *scan_escape(const char **at, const char *end)
{
    struct text rest = text_between(*at, end);
    if (rest.length >= 2 && rest.bytes[1] && strchr("\"\\/bfnrt", rest.bytes[1])) {
        *at += 2;
        return NULL;
    }
    int32_t code = unicode_escape(rest);
    if (code <= 0)
        return code == 0 ? "a string must not hold NUL" : "an invalid escape";
    bool pair = code >> 10 == 0xD800 >> 10;
    if (code >> 10 == 0xDC00 >> 10 ||
        (pair && unicode_escape(text_after(rest, 6)) >> 10 != 0xDC00 >> 10))
        return "half a surrogate pair";
    *at += pair ? 12 : 6;
    return NULL;
}

/* Skips printable ASCII other than the quote and the backslash, eight bytes at a time. */
static const char *skip_plain(const char *at, const char *end)
{
    const uint64_t ones = UINT64_MAX / 255;
    for (; end - at >= 8; at += 8) {
        uint64_t word;
        memcpy(&word, at, sizeof(word));
        word = le64toh(word);
        /* Subtracting sets the top bit of the first byte that is too small, or was made zero. */
        uint64_t special = word | (word - ones * ' ') | ((word ^ ones * '"') - ones) |
                           ((word ^ ones * '\\') - ones);
        if (special & ones * 0x80)
            return at + __builtin_ctzll(special & ones * 0x80) / 8;
    }
    return at;
}

struct literal_list {
    struct arena *arena; /* NULL to list nothing */
    struct json_literal **end;
};

static void list_literal(struct literal_list *list, struct text text)
{
    struct json_literal *literal =
        list->arena ? arena_allocate(list->arena, sizeof(*literal)) : NULL;
    if (literal) {
        *literal = (struct json_literal){.text = text};
        *list->end = literal;
        list->end = &literal->next;
    }
}

static bool colon_follows(const char *at, const char *end)
{
    while (at < end && is_space(*at))
        at++;
    return at < end && *at == ':';
}

static const char *scan_string(const char **at, const char *end, struct literal_list *list)
{
    const char *start = *at;
    bool has_escapes = false;
    for (++*at; (*at = skip_plain(*at, end)) < end;) {
        if (**at == '"') {
            if (!colon_follows(++*at, end) && !has_escapes)
                list_literal(list, text_between(start, *at));
            return NULL;
        }
        if (**at == '\\') {
            const char *problem = scan_escape(at, end);
            if (problem)
                return problem;
            has_escapes = true;
        } else if ((unsigned char)**at < ' ') {
            return "a control character in a string (is a closing quote missing?)";
        } else {
            size_t length = utf8_character_length(text_between(*at, end));
            if (length == 0)
                return "bytes that are not UTF-8";
            *at += length;
        }
    }
    return "the text ends inside a string";
}

static const char *scan_word(const char **at, const char *end, struct literal_list *list)
{
    struct text rest = text_between(*at, end);
    if (text_skip_prefix(&rest, "true") || text_skip_prefix(&rest, "false") ||
        text_skip_prefix(&rest, "null")) {
        if (**at == 'n')
            list_literal(list, text_between(*at, rest.bytes));
        *at = rest.bytes;
        return NULL;
    }
    if (**at == '/' || **at == '#')
        return "a comment (only a configuration takes them, and with //)";
    return "an unexpected character (strings take double quotes; the only words are true, false "
           "and null)";
}

static const char *scan_number(const char **at, const char *end, struct literal_list *list)
{
    size_t length = decimal_length(text_between(*at, end));
    if (length == 0)
        return "a malformed number";
    list_literal(list, (struct text){*at, length});
    *at += length;
    return NULL;
}

static const char *scan_closing(const char **at, const char *start, int depth)
{
    struct text before = text_trim_end(text_between(start, *at));
    if (**at != ',' && before.length > 0 && before.bytes[before.length - 1] == ',') {
        *at = start + before.length - 1;
        return "a comma after the last item";
    }
    *at += depth > 0;
    return depth > 0 ? NULL : "a value was expected";
}

bool json_scan(struct json_cursor *cursor, struct arena *arena, struct json_literal **literals,
               struct error *error)
{
    const char *at = cursor->at;
    const char *end = cursor->end;
    struct literal_list list = {arena, literals};
    const char *problem = NULL;
    size_t tokens_left = arena ? cursor->max_tokens : SIZE_MAX;
    int depth = 0;
    do {
        while (at < end && (is_space(*at) || (depth > 0 && (*at == ',' || *at == ':'))))
            at++;
        if (tokens_left-- == 0)
            return FAIL_AS(error, ERROR_TOO_LARGE, "the JSON has more than %zu names and values",
                           cursor->max_tokens);
        if (at == end) {
            problem = depth ? "the text ends before its brackets close" : "a value was expected";
        } else if (*at == '"') {
            problem = scan_string(&at, end, &list);
        } else if (is_digit(*at) || *at == '-') {
            problem = scan_number(&at, end, &list);
        } else if (*at == '{' || *at == '[') {
            problem = ++depth > JSON_MAX_DEPTH ? "nesting deeper than 8" : NULL;
            at += !problem;
        } else if (*at == '}' || *at == ']' || *at == ',') {
            problem = scan_closing(&at, cursor->start, depth--);
        } else {
            problem = scan_word(&at, end, &list);
        }
    } while (!problem && depth > 0);

    if (problem)
        json_syntax_error(cursor, at, problem, error);
    cursor->at = at;
    return !problem;
}
