#include "protocol/resp/parser.h"

#include <sys/param.h>

#define MAX_LENGTH_DIGITS 9
#define MAX_INLINE_BYTES ((size_t)8 << 10)

static enum parse_status malformed(const char *problem, struct error *error)
{
    error_set(error, ERROR_INVALID_REQUEST, "Protocol error: %s", problem);
    return PARSE_FAILED;
}

/* As in "*3\r\n" or "$11\r\n". */
static enum parse_status take_length(struct text *input, char mark, size_t *length,
                                     struct error *error)
{
    size_t at = 1;
    *length = 0;
    for (; at < input->length && at <= MAX_LENGTH_DIGITS && is_digit(input->bytes[at]); at++)
        *length = *length * 10 + (size_t)(input->bytes[at] - '0');
    if (input->length > 0 && input->bytes[0] != mark)
        return malformed("expected a bulk string", error);
    if (input->length < at + 2)
        return PARSE_NEED_MORE;
    *input = text_after(*input, at);
    return at > 1 && text_skip_prefix(input, "\r\n") ? PARSE_DONE
                                                     : malformed("invalid length", error);
}

static enum parse_status parse_array(struct text *input, struct command_line *line,
                                     struct error *error)
{
    const char *start = input->bytes;
    enum parse_status status = take_length(input, '*', &line->count, error);
    for (size_t i = 0; status == PARSE_DONE && i < line->count; i++) {
        size_t length;
        if ((status = take_length(input, '$', &length, error)) != PARSE_DONE)
            break;
        if (line->count > MAX_ARGUMENTS ||
            (size_t)(input->bytes - start) + length > MAX_REQUEST_BYTES) {
            error_set(error, ERROR_TOO_LARGE, "a command takes up to 1,000 arguments and 8 MiB");
            return PARSE_FAILED;
        }
        if (input->length < length + 2)
            return PARSE_NEED_MORE;
        line->words[i] = (struct text){input->bytes, length};
        *input = text_after(*input, length);
        if (!text_skip_prefix(input, "\r\n"))
            return malformed("a bulk string is longer than its length", error);
    }
    return status;
}

static enum parse_status parse_words(struct text *input, struct command_line *line,
                                     struct error *error)
{
    if (!memchr(input->bytes, '\n', MIN(input->length, MAX_INLINE_BYTES)))
        return input->length < MAX_INLINE_BYTES ? PARSE_NEED_MORE
                                                : malformed("an inline command is too long", error);
    struct text rest = text_trim(text_split(input, '\n'));
    for (line->count = 0; rest.length > 0; rest = text_trim(rest)) {
        if (line->count == MAX_ARGUMENTS || rest.bytes[0] == '"' || rest.bytes[0] == '\'')
            return malformed("an inline command takes up to 1,000 words, and no quotes", error);
        line->words[line->count++] = text_split(&rest, ' ');
    }
    return PARSE_DONE;
}

enum parse_status resp_parse(struct text *input, struct command_line *line, struct error *error)
{
    return input->bytes[0] == '*' ? parse_array(input, line, error)
                                  : parse_words(input, line, error);
}
