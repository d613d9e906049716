/* Takes the place of tls.c in a build without OpenSSL. With no context there is never a session. */
#include "net/tls.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

struct tls_context *tls_context_create(const struct tls_files *files, bool client,
                                       struct error *error)
{
    error_set(error, ERROR_INVALID_REQUEST, "this build has no TLS: build it with OpenSSL");
    return NULL;
}

void tls_context_destroy(struct tls_context *context)
{
}

struct tls_session *tls_session_create(struct tls_context *context, int descriptor,
                                       const char *host)
{
    return NULL;
}

void tls_session_destroy(struct tls_session *session)
{
}

ssize_t tls_read(struct tls_session *session, void *bytes, size_t size)
{
    return IO_FAILED;
}

ssize_t tls_write(struct tls_session *session, const void *bytes, size_t size)
{
    return IO_FAILED;
}

bool tls_has_unread(const struct tls_session *session)
{
    return false;
}

bool tls_is_in_handshake(const struct tls_session *session)
{
    return false;
}

const char *tls_failure(const struct tls_session *session)
{
    return "no TLS";
}
