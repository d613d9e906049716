#include "json/scan.h"

#include "base/decimal.h"

#include <endian.h>
#include <stdint.h>
#include <sys/param.h>

__attribute__((noinline)) bool json_fail(struct json_cursor *cursor, const char *problem,
                                         struct error *error)
{
    struct text document = text_between(cursor->start, cursor->end);
    if (memchr(document.bytes, '\0', MIN(document.length, 4)))
        problem = "a NUL, as in UTF-16; the text must be UTF-8";

    size_t line = 1;
    size_t column = 1;
    for (const char *byte = cursor->start; byte < cursor->at; byte++) {
        line += *byte == '\n';
        column = *byte == '\n' ? 1 : column + ((*byte & 0xC0) != 0x80);
    }
    cursor->failed = true;
    return FAIL(error, "invalid JSON at line %zu, column %zu: %s", line, column, problem);
}

/* These move `*at` past their token and return NULL, or say what is wrong there. */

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
    while (at < end && *at >= ' ' && *at <= '~' && *at != '"' && *at != '\\')
        at++;
    return at;
}

__attribute__((noinline)) static const char *scan_rest_of_string(const char **at, const char *end,
                                                                 bool *has_escapes)
{
    while ((*at = skip_plain(*at, end)) < end) {
        if (**at == '"') {
            ++*at;
            return NULL;
        }
        if (**at == '\\') {
            const char *problem = scan_escape(at, end);
            if (problem)
                return problem;
            *has_escapes = true;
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

static const char *scan_word(const char **at, const char *end)
{
    struct text rest = text_between(*at, end);
    if (text_skip_prefix(&rest, "true") || text_skip_prefix(&rest, "false") ||
        text_skip_prefix(&rest, "null")) {
        *at = rest.bytes;
        return NULL;
    }
    if (rest.length == 0 || **at == ',' || **at == ']' || **at == '}')
        return "a value was expected";
    if (**at == '/' || **at == '#')
        return "a comment (only a configuration takes them, and with //)";
    return "an unexpected character (strings take double quotes; the only words are true, false "
           "and null)";
}

/* The structure. */

static inline bool scan_string(struct json_cursor *cursor, struct json_token *token,
                               struct error *error)
{
    const char *start = cursor->at;
    const char *at = skip_plain(start + 1, cursor->end);
    const char *problem = NULL;
    token->has_escapes = false;
    token->small = -1;
    if (at < cursor->end && *at == '"') {
        cursor->at = at + 1;
    } else {
        cursor->at = at;
        problem = scan_rest_of_string(&cursor->at, cursor->end, &token->has_escapes);
    }
    token->text = text_between(start, cursor->at);
    return !problem || json_fail(cursor, problem, error);
}

bool json_enter(struct json_cursor *cursor, char opening)
{
    if (json_peek(cursor) != opening || cursor->depth == JSON_MAX_DEPTH)
        return false;
    cursor->at++;
    cursor->depth++;
    return true;
}

__attribute__((noinline)) static bool refuse_item(struct json_cursor *cursor, const char *expected,
                                                  struct error *error)
{
    const char *at = cursor->at;
    if (at == cursor->end)
        expected = "the text ends before its brackets close";
    else if (*at == '/' || *at == '#' || *at == '\'')
        expected = scan_word(&at, cursor->end);
    return json_fail(cursor, expected, error);
}

bool json_has_item(struct json_cursor *cursor, size_t index, char closing, struct error *error)
{
    char next = json_peek(cursor);
    if (next == closing) {
        cursor->at++;
        cursor->depth--;
        return false;
    }
    if (index == 0)
        return true;
    if (next != ',')
        return refuse_item(
            cursor, closing == ']' ? "a comma or ] was expected" : "a comma or } was expected",
            error);
    const char *comma = cursor->at++;
    if (json_peek(cursor) != closing)
        return true;
    cursor->at = comma;
    return json_fail(cursor, "a comma after the last item", error);
}

bool json_scan_name(struct json_cursor *cursor, struct json_token *token, struct error *error)
{
    cursor->tokens++;
    if (json_peek(cursor) != '"')
        return refuse_item(cursor, "a name in double quotes was expected", error);
    if (!scan_string(cursor, token, error))
        return false;
    if (json_peek(cursor) != ':')
        return refuse_item(cursor, "a colon was expected", error);
    cursor->at++;
    return true;
}

// NOLINTNEXTLINE(misc-no-recursion): json_enter bounds the depth
static bool scan_container(struct json_cursor *cursor, char opening, struct error *error)
{
    if (!json_enter(cursor, opening))
        return json_fail(cursor, "nesting deeper than 8", error);
    struct json_token token;
    for (size_t i = 0; json_has_item(cursor, i, opening == '{' ? '}' : ']', error); i++) {
        if ((opening == '{' && !json_scan_name(cursor, &token, error)) ||
            !json_scan_value(cursor, &token, error))
            return false;
    }
    return !cursor->failed;
}

/* The usual number, read in passing. */
static inline bool scan_small_number(struct json_cursor *cursor, struct json_token *token)
{
    const char *start = cursor->at;
    const char *at = start + 1;
    uint64_t value = (uint64_t)(*start - '0');
    for (; at < cursor->end && is_digit(*at); at++)
        value = value * 10 + (uint64_t)(*at - '0');
    if (at == cursor->end || *at == '.' || (*at | 0x20) == 'e' ||
        at - start > (*start == '0' ? 1 : 15))
        return false;
    *token = (struct json_token){text_between(start, at), .small = (int64_t)value};
    cursor->at = at;
    return true;
}

// NOLINTNEXTLINE(misc-no-recursion)
__attribute__((noinline)) static bool scan_other(struct json_cursor *cursor, char first,
                                                 struct json_token *token, struct error *error)
{
    const char *start = cursor->at;
    const char *problem = NULL;
    if (is_digit(first) || first == '-') {
        cursor->at += decimal_length(text_between(start, cursor->end));
        problem = cursor->at == start ? "a malformed number" : NULL;
    } else if (first == '{' || first == '[') {
        if (!scan_container(cursor, first, error))
            return false;
    } else if (start == cursor->end && cursor->depth > 0) {
        problem = "the text ends before its brackets close";
    } else {
        problem = scan_word(&cursor->at, cursor->end);
    }
    *token = (struct json_token){text_between(start, cursor->at), .small = -1};
    return !problem || json_fail(cursor, problem, error);
}

// NOLINTNEXTLINE(misc-no-recursion)
bool json_scan_value(struct json_cursor *cursor, struct json_token *token, struct error *error)
{
    char first = json_peek(cursor);
    cursor->tokens++;
    if (first == '"')
        return scan_string(cursor, token, error);
    return (is_digit(first) && scan_small_number(cursor, token)) ||
           scan_other(cursor, first, token, error);
}

bool json_scan_end(struct json_cursor *cursor, struct error *error)
{
    json_peek(cursor);
    return cursor->at == cursor->end || json_fail(cursor, "more text after the value", error);
}
