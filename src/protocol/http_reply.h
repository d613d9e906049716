/* A call's answer as an HTTP response. */
#pragma once

#include "api/batch.h"

/* A call's frame.options. */
enum http_option {
    HTTP_KEEP_OPEN = 1,
    HTTP_SAY_KEEP_ALIVE = 2, /* which HTTP/1.0 needs to hear */
    HTTP_NO_BODY = 4,
    HTTP_GATE = 8,
    HTTP_CONTINUE = 16, /* not a reply, but leave to send the body */
};

void http_reply_write(struct batch *batch, const struct call *call, struct buffer *out);
