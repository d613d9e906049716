#include "protocol/http/parser.h"

#include <sys/param.h>

#define BARE_LINE_FEED "a line ends with LF alone, and must end with CRLF"
#define ONLY_CHUNKED "the only Transfer-Encoding is chunked, in HTTP/1.1"

static int on_target(llhttp_t *llhttp, const char *at, size_t length)
{
    struct http_parser *parser = CONTAINER_OF(llhttp, struct http_parser, llhttp);
    if (parser->target_length == 0)
        parser->target_at = (size_t)(at - parser->input);
    parser->target_length += length;
    return 0;
}

static int on_chunk_data(llhttp_t *llhttp, const char *at, size_t length)
{
    struct http_parser *parser = CONTAINER_OF(llhttp, struct http_parser, llhttp);
    memmove(parser->input + parser->head_length + parser->body_length, at, length);
    parser->body_length += length;
    return 0;
}

static int pause_here(llhttp_t *llhttp)
{
    (void)llhttp;
    return HPE_PAUSED;
}

static const llhttp_settings_t callbacks = {
    .on_url = on_target,
    .on_headers_complete = pause_here,
    .on_body = on_chunk_data,
    .on_message_complete = pause_here,
};

/* llhttp's own words miss the two commonest. */
static const char *cause_of_failure(const struct http_parser *parser, size_t length)
{
    const char *input = parser->input;
    if (input[0] == TLS_HANDSHAKE_BYTE)
        return "that is TLS, and this port has none";
    size_t stop = MIN((size_t)(llhttp_get_error_pos(&parser->llhttp) - input) + 1, length);
    for (size_t i = 1; parser->head_length == 0 && i < stop; i++) {
        if (input[i] == '\n' && input[i - 1] != '\r')
            return BARE_LINE_FEED;
    }
    return llhttp_get_error_reason(&parser->llhttp);
}

static enum parse_status run_to_pause(struct http_parser *parser, char *input, size_t length,
                                      struct error *error)
{
    parser->input = input;
    llhttp_errno_t outcome =
        llhttp_execute(&parser->llhttp, input + parser->parsed, length - parser->parsed);
    if (outcome == HPE_OK) {
        parser->parsed = length;
        return PARSE_NEED_MORE;
    }
    if (outcome != HPE_PAUSED) {
        error_set(error, ERROR_INVALID_REQUEST, "malformed HTTP: %s",
                  cause_of_failure(parser, length));
        return PARSE_FAILED;
    }
    parser->parsed = (size_t)(llhttp_get_error_pos(&parser->llhttp) - input);
    llhttp_resume(&parser->llhttp);
    return PARSE_DONE;
}

/* curl sends a query as it was typed, and proxies pass a visitor's path on as it came; strict
 * llhttp takes only ASCII there. It is shown a stand-in for each other byte. */
static enum parse_status run_over_head(struct http_parser *parser, char *input, size_t length,
                                       struct error *error)
{
    while (parser->llhttp.http_major == 0 && parser->parsed < length) {
        size_t at = parser->parsed;
        while (at < length && input[at] != '\n' && (unsigned char)input[at] < 0x80)
            at++;
        if (at == length || input[at] == '\n')
            break;
        char byte = input[at];
        input[at] = '_';
        enum parse_status status = run_to_pause(parser, input, at + 1, error);
        input[at] = byte;
        if (status != PARSE_NEED_MORE)
            return status;
    }
    return run_to_pause(parser, input, length, error);
}

enum parse_status http_parse_head(struct http_parser *parser, char *input, size_t length,
                                  struct error *error)
{
    llhttp_t *llhttp = &parser->llhttp;
    if (parser->head_length > 0)
        return PARSE_DONE;
    if (parser->parsed == 0)
        llhttp_init(llhttp, HTTP_REQUEST, &callbacks);

    enum parse_status status = run_over_head(parser, input, MIN(length, MAX_HEAD_BYTES), error);
    if (status == PARSE_NEED_MORE && length >= MAX_HEAD_BYTES) {
        error_set(error, ERROR_HEADERS_TOO_LARGE, "the request line and headers are over 32 KiB");
        return PARSE_FAILED;
    }
    if (status != PARSE_DONE)
        return status;
    if (llhttp->http_major != 1 || llhttp->method == HTTP_CONNECT) {
        error_set(error, ERROR_INVALID_REQUEST, "only HTTP/1.0 and 1.1 are spoken, and no CONNECT");
        return PARSE_FAILED;
    }
    parser->chunked = llhttp->flags & F_TRANSFER_ENCODING;
    if (parser->chunked && (!(llhttp->flags & F_CHUNKED) || llhttp->http_minor == 0)) {
        error_set(error, ERROR_INVALID_REQUEST, "malformed HTTP: " ONLY_CHUNKED);
        return PARSE_FAILED;
    }
    parser->head_length = parser->parsed;
    parser->keep_alive = llhttp_should_keep_alive(llhttp);
    parser->body_length = parser->chunked ? 0 : (size_t)MIN(llhttp->content_length, SIZE_MAX / 2);
    return PARSE_DONE;
}

enum parse_status http_parse_body(struct http_parser *parser, char *input, size_t length,
                                  struct error *error)
{
    if (parser->chunked)
        return run_to_pause(parser, input, length, error);
    parser->parsed = MIN(length, parser->head_length + parser->body_length);
    return length - parser->head_length < parser->body_length ? PARSE_NEED_MORE : PARSE_DONE;
}

static bool next_line(struct text *rest, struct text *line)
{
    size_t before = rest->length;
    *line = text_split(rest, '\n');
    bool whole = line->length < before;
    line->length -= line->length > 0 && line->bytes[line->length - 1] == '\r';
    return whole && line->length > 0;
}

bool http_next_header(struct text *headers, struct text *name, struct text *value)
{
    if (!next_line(headers, value))
        return false;
    *name = text_split(value, ':');
    *value = text_trim(*value);
    return true;
}

/* Where the line is that header, sets `*value`. Cheaper than splitting every line. */
static inline bool take_header(struct text line, const char *name, struct text *value)
{
    size_t length = strlen(name);
    if (line.length <= length || line.bytes[length] != ':' ||
        strncasecmp(line.bytes, name, length) != 0)
        return false;
    *value = text_trim(text_after(line, length + 1));
    return true;
}

static bool set_once(struct text *header, struct text value, const char *name, struct error *error)
{
    bool repeated = header->bytes != NULL;
    *header = value;
    return !repeated || FAIL(error, "malformed HTTP: more than one %s header", name);
}

static bool note_header(struct http_head *head, struct text line, struct error *error)
{
    struct text value;
    if (is_space(line.bytes[0]) || memchr(line.bytes, '\r', line.length))
        return FAIL(error, "malformed HTTP: a header is folded over several lines");
    if (take_header(line, "host", &value))
        return set_once(&head->host, value, "Host", error);
    if (take_header(line, "transfer-encoding", &value) && !text_is_any_case(value, "chunked"))
        return FAIL(error, "malformed HTTP: " ONLY_CHUNKED);
    if (take_header(line, "origin", &value))
        head->origin = value;
    else if (take_header(line, "authorization", &value))
        head->authorization = value;
    else if (take_header(line, "expect", &value))
        head->expects_continue = text_is_any_case(value, "100-continue") && !head->is_version_1_0;
    else if (take_header(line, "x-forwarded-for", &value)) {
        if (head->forwarded_count == MAX_FORWARDED_HEADERS)
            memmove(head->forwarded_for, head->forwarded_for + 1,
                    --head->forwarded_count * sizeof(value));
        head->forwarded_for[head->forwarded_count++] = value;
    }
    return true;
}

/* A target may be a whole URL, which servers must accept. */
static struct text without_authority(struct text target)
{
    if (!text_skip_prefix(&target, "http://") && !text_skip_prefix(&target, "https://"))
        return target;
    const char *slash = memchr(target.bytes, '/', target.length);
    return slash ? text_between(slash, target.bytes + target.length) : text_of("/");
}

bool http_describe(const struct http_parser *parser, const char *input, struct http_head *head,
                   struct error *error)
{
    head->method = (enum llhttp_method)parser->llhttp.method;
    head->is_version_1_0 = parser->llhttp.http_minor == 0;
    head->expects_continue = false;
    head->host = head->origin = head->authorization = (struct text){0};
    head->forwarded_count = 0;
    head->query =
        without_authority((struct text){input + parser->target_at, parser->target_length});
    head->path = text_split(&head->query, '?');

    struct text rest =
        text_between(input + parser->target_at + parser->target_length,
                     input + (parser->head_length ? parser->head_length : parser->parsed));
    struct text line;
    next_line(&rest, &line);
    head->headers = rest;
    while (next_line(&rest, &line)) {
        if (!note_header(head, line, error))
            return false;
    }
    if (parser->head_length > 0 && !head->is_version_1_0 && !head->host.bytes)
        return FAIL(error, "malformed HTTP: HTTP/1.1 needs a Host header");
    return true;
}
