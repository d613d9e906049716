/* One connection's conversation, in whichever dialect its first bytes show. The session makes
 * batches of the dialect's calls, runs them, and has the dialect write their replies. */
#pragma once

#include "api/batch.h"
#include "net/protocol.h"

#define MAX_REQUEST_BYTES ((size_t)8 << 20)

enum parse_status {
    PARSE_DONE,
    PARSE_NEED_MORE,
    PARSE_FAILED,
};

struct session;

struct dialect {
    /* A connection is in this dialect if it starts with one of these bytes, or else if this is the
     * first dialect to recognise its first line. */
    const char *first_bytes;
    bool (*recognises)(struct text line);

    size_t state_size; /* of the session's `state`, which starts zeroed */
    /* In flight at once. Each is answered when it is done, so replies that must keep their order
     * need 1. */
    size_t max_batches;

    /* Turns the next whole request into a call. Returns false if there is none yet. */
    bool (*read)(struct session *session);
    /* A call that the session itself made, to refuse a request, has no frame. */
    void (*write)(struct batch *batch, const struct call *call, struct buffer *out);
    void (*finish)(struct session *session); /* optional */
};

struct session {
    struct api *api;
    struct channel *channel;
    const struct dialect *const *dialects;
    const struct dialect *dialect; /* NULL until it is known */
    void *state;                   /* the dialect's */

    struct batch *batch;     /* the one being read into */
    struct batch *in_flight; /* those that are read and not yet answered, newest first */
    size_t in_flight_count;
    bool has_more; /* reading stopped before the input ran out */
    bool closing;
    size_t searched; /* how much of the input is known to have no newline */

    /* From session_authenticate. The role is looked up for each batch, so a reload can revoke it.
     */
    enum role role;
    struct fingerprint token;
};

/* The protocol to hand to the server. */
struct sessions {
    struct protocol protocol;
    struct api *api;
    const struct dialect *const *dialects;
};

/* `dialects` ends with NULL. The first also answers whoever cannot be recognised. */
void sessions_init(struct sessions *sessions, struct api *api,
                   const struct dialect *const *dialects);

/* With a zeroed frame of that size. NULL when memory has run out, which ends the session. */
struct call *session_add_call(struct session *session, size_t frame_size);
/* Answers with the error and ends the session, as the next request's start is unknown. Is false. */
bool session_reject(struct session *session, const struct error *error);
bool session_authenticate(struct session *session, struct text token, struct error *error);

/* Finds the next line, newline included, without consuming it. The last one needs no newline. */
bool session_find_line(struct session *session, struct text *line);
