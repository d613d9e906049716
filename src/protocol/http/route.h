/* What an HTTP request asks for, and whether it may. */
#pragma once

#include "api/operations.h"
#include "protocol/http/pages.h"
#include "protocol/http/parser.h"

/* One of the first three is set. */
struct route {
    const struct operation *operation;
    const struct page *page;
    const struct gate *gate;
    const char *extra_headers; /* may be set on failure too */
};

/* Whether the caller has a token, or is a proxy calling a gate. The head may be unfinished. */
bool http_is_trusted(const struct session *session, const struct http_head *head);

bool http_route(struct session *session, const struct http_head *head, struct route *route,
                struct error *error);

bool http_decode(struct session *session, const struct http_head *head, const struct route *route,
                 struct text body, struct call *call, struct error *error);
