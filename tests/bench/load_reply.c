/* Only as much of each protocol as the servers under test reply with. */
#include "load.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

static const char *find(const char *bytes, size_t size, const char *text)
{
    return memmem(bytes, size, text, strlen(text));
}

static size_t frame_line(const char *bytes, size_t size)
{
    const char *newline = memchr(bytes, '\n', size);
    return newline == NULL ? 0 : (size_t)(newline - bytes) + 1;
}

static size_t frame_two_lines(const char *bytes, size_t size)
{
    size_t first = frame_line(bytes, size);
    size_t second = first == 0 ? 0 : frame_line(bytes + first, size - first);
    return second == 0 ? 0 : first + second;
}

/* Searches the whole reply, since one item of an array can fail alone. */
static enum outcome classify_json(const char *reply, size_t size)
{
    return find(reply, size, "{\"error\":") == NULL ? OUTCOME_ALLOWED : OUTCOME_ERROR;
}

static size_t frame_http(const char *bytes, size_t size)
{
    static const char length_header[] = "\r\nContent-Length:";
    const char *blank_line = find(bytes, size, "\r\n\r\n");
    if (blank_line == NULL) {
        return 0;
    }
    size_t head_size = (size_t)(blank_line - bytes) + 4;
    const char *header = find(bytes, head_size, length_header);
    if (header == NULL) {
        errx(EXIT_FAILURE, "a reply has no Content-Length: %.*s", (int)head_size, bytes);
    }
    size_t body_size = strtoul(header + strlen(length_header), NULL, 10);
    return body_size <= size - head_size ? head_size + body_size : 0;
}

static enum outcome classify_http(const char *reply, size_t size)
{
    switch (strtol(reply + strlen("HTTP/1.1 "), NULL, 10)) {
    case 200:
        return classify_json(reply, size);
    case 429:
        return OUTCOME_DENIED;
    default:
        return OUTCOME_ERROR;
    }
}

static size_t frame_resp(const char *bytes, size_t size)
{
    size_t framed = 0;
    for (long missing = 1; missing > 0; missing--) {
        const char *value = bytes + framed;
        size_t line_size = frame_line(value, size - framed);
        if (line_size == 0) {
            return 0;
        }
        framed += line_size;
        long count = *value == '*' || *value == '$' ? strtol(value + 1, NULL, 10) : -1;
        if (count >= 0 && *value == '*') {
            missing += count;
        } else if (count >= 0) {
            framed += (size_t)count + 2;
        }
        if (framed > size) {
            return 0;
        }
    }
    return framed;
}

static enum outcome classify_resp(const char *reply, size_t size)
{
    (void)size;
    return *reply == '-' ? OUTCOME_ERROR : OUTCOME_ALLOWED;
}

static const struct protocol protocols[] = {
    {.name = "http", .frame = frame_http, .classify = classify_http},
    {.name = "lines", .frame = frame_line, .classify = classify_json},
    {.name = "line-pairs", .frame = frame_two_lines, .classify = classify_json},
    {.name = "resp", .frame = frame_resp, .classify = classify_resp},
};

const struct protocol *protocol_find(const char *name)
{
    for (size_t i = 0; i < sizeof protocols / sizeof *protocols; i++) {
        if (strcmp(protocols[i].name, name) == 0) {
            return &protocols[i];
        }
    }
    return NULL;
}
