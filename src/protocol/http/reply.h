/* A call's answer as an HTTP response. */
#pragma once

#include "api/batch.h"

struct http_frame {
    const char *content_type; /* NULL for JSON */
    const char *extra_headers;
    int deny_status; /* set for a gate */
    bool keeps_open;
    bool says_keep_alive; /* which HTTP/1.0 needs to hear */
    bool has_no_body;
    bool is_continue; /* not a reply, but leave to send the body */
};

void http_reply_write(struct batch *batch, const struct call *call, struct buffer *out);
