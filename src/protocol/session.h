/* One connection's conversation, in whichever dialect its first bytes show. */
#pragma once

#include "api/batch.h"
#include "net/protocol.h"
#include "protocol/http_parser.h"

#define MAX_REQUEST_BYTES ((size_t)8 << 20)

struct session;

struct dialect {
    /* Turns the next whole request into a call. Returns false if there is none yet. */
    bool (*read)(struct session *session);
    void (*write)(struct session *session, const struct call *call, struct buffer *out);
};

extern const struct dialect http_dialect, lines_dialect, resp_dialect;

struct session {
    struct api *api;
    struct channel *channel;
    const struct dialect *dialect; /* NULL until it is known */
    struct batch *batch;           /* only during a turn, or a wait */
    bool has_more;                 /* reading stopped before the input ran out */
    bool closing;

    /* From "auth" or AUTH. The role is worked out afresh, so a reload can revoke it. */
    struct fingerprint token;
    enum role role;

    size_t searched; /* how much of the input is known to have no newline */
    bool skipping_line;
    struct http_parser http;
    struct {
        bool version_3;
        bool in_multi;
        bool multi_failed;
        size_t queued;
        struct buffer queue;
    } resp;
};

/* The protocol to hand to the server. */
struct sessions {
    struct protocol protocol;
    struct api *api;
};

void sessions_init(struct sessions *sessions, struct api *api);

/* NULL when memory has run out, which ends the session. */
struct call *session_add_call(struct session *session);
/* Answers with the error and ends the session, as the next request's start is unknown. Is false. */
bool session_reject(struct session *session, const struct error *error);
bool session_authenticate(struct session *session, struct text token, struct error *error);

/* Finds the next line, newline included, without consuming it. The last one needs no newline. */
bool session_find_line(struct session *session, struct text *line);
/* Makes `text`, which must outlive the call, its whole reply. */
bool call_reply_with(struct batch *batch, struct call *call, struct text text, struct error *error);
