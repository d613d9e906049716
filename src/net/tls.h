/* TLS 1.2 and later. In a build without OpenSSL, no context can be made. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

#define TLS_HANDSHAKE_BYTE 0x16 /* the first that a client sends */

enum io_outcome {
    IO_ENDED = -1,
    IO_FAILED = -2,
    IO_WANTS_READ = -3,
    IO_WANTS_WRITE = -4,
};

struct tls_context;
struct tls_session;

struct tls_files {
    const char *certificate; /* with `key`: required of a server, and optional for a client */
    const char *key;
    const char *authorities; /* whom a client trusts; NULL for the system's list */
};

struct tls_context *tls_context_create(const struct tls_files *files, bool client,
                                       struct error *error);
/* Its sessions may outlive it. Accepts NULL. */
void tls_context_destroy(struct tls_context *context);

/* `host` is the name that a client expects of the server, and NULL on a server. */
struct tls_session *tls_session_create(struct tls_context *context, int descriptor,
                                       const char *host);
/* Says goodbye where it can. Accepts NULL. */
void tls_session_destroy(struct tls_session *session);

ssize_t tls_read(struct tls_session *session, void *bytes, size_t size);
ssize_t tls_write(struct tls_session *session, const void *bytes, size_t size);
bool tls_has_unread(const struct tls_session *session);
bool tls_is_in_handshake(const struct tls_session *session);
/* Why a read or write has just failed. */
const char *tls_failure(const struct tls_session *session);
