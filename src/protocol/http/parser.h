/* Finds where an HTTP request's head and body lie, with llhttp. The request stays whole in the
 * caller's input, which may move between calls, so nothing is copied and all is kept as offsets. */
#pragma once

#include "protocol/session.h"

#include <llhttp.h>

#define MAX_HEAD_BYTES ((size_t)32 << 10)
#define MAX_FORWARDED_HEADERS 8

/* It starts zeroed. */
struct http_parser {
    size_t parsed;
    size_t target_at;
    size_t target_length;
    size_t head_length; /* 0 until the head is whole */
    size_t body_length; /* as declared, or as far as the chunks have come */
    bool chunked;
    bool keep_alive;
    size_t max_body_bytes; /* the caller's; set while it waits for the body */
    char *input;
    llhttp_t llhttp;
};

static inline void http_parser_reset(struct http_parser *parser)
{
    parser->parsed = parser->target_length = parser->head_length = parser->max_body_bytes = 0;
}

/* The headers that matter to the daemon. One that is absent has NULL bytes. */
struct http_head {
    enum llhttp_method method;
    bool is_version_1_0;
    bool expects_continue;
    struct text path;
    struct text query;
    struct text headers;
    struct text host;
    struct text origin;
    struct text authorization;
    struct text forwarded_for[MAX_FORWARDED_HEADERS]; /* the last ones, in order */
    size_t forwarded_count;
};

enum parse_status http_parse_head(struct http_parser *parser, char *input, size_t length,
                                  struct error *error);
/* Chunks are joined in place, behind the head. Once done, `parsed` is the request's length. */
enum parse_status http_parse_body(struct http_parser *parser, char *input, size_t length,
                                  struct error *error);

/* Of an unfinished head, it describes the lines that are whole. */
bool http_describe(const struct http_parser *parser, const char *input, struct http_head *head,
                   struct error *error);
/* Takes the next whole line off `headers`. */
bool http_next_header(struct text *headers, struct text *name, struct text *value);
