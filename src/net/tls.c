#include "net/tls.h"

#include "base/ip.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

/* The two opaque types are OpenSSL's own under other names, so no header has to include it. */

static const char *first_failure(void)
{
    unsigned long code = ERR_get_error();
    const char *reason =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    ERR_clear_error();
    return reason ? reason : "the connection was closed";
}

static bool load_files(SSL_CTX *context, const struct tls_files *files, bool client,
                       struct error *error)
{
    ERR_clear_error();
    /* An encrypted key is to fail, not to prompt. */
    SSL_CTX_set_default_passwd_cb_userdata(context, "");
    if (files->certificate) {
        if (!SSL_CTX_use_certificate_chain_file(context, files->certificate))
            return FAIL(error, "no PEM certificate in %s: %s", files->certificate, first_failure());
        if (!SSL_CTX_use_PrivateKey_file(context, files->key, SSL_FILETYPE_PEM) ||
            !SSL_CTX_check_private_key(context))
            return FAIL(error, "no PEM key for that certificate in %s: %s", files->key,
                        first_failure());
    }
    if (!client)
        return true;
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    if (!files->authorities)
        return SSL_CTX_set_default_verify_paths(context) || FAIL_NO_MEMORY(error);
    return SSL_CTX_load_verify_file(context, files->authorities) ||
           FAIL(error, "no PEM certificate in %s: %s", files->authorities, first_failure());
}

struct tls_context *tls_context_create(const struct tls_files *files, bool client,
                                       struct error *error)
{
    SSL_CTX *context = SSL_CTX_new(client ? TLS_client_method() : TLS_server_method());
    if (!context) {
        *error = error_no_memory;
        return NULL;
    }
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    /* Tickets resume a session without the server keeping anything. */
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    /* One system call for a record, instead of one for its header and one for the rest. */
    SSL_CTX_set_read_ahead(context, 1);
    if (load_files(context, files, client, error))
        return (struct tls_context *)context;
    SSL_CTX_free(context);
    return NULL;
}

void tls_context_destroy(struct tls_context *context)
{
    SSL_CTX_free((SSL_CTX *)context);
}

struct tls_session *tls_session_create(struct tls_context *context, int descriptor,
                                       const char *host)
{
    SSL *ssl = SSL_new((SSL_CTX *)context);
    if (!ssl || !SSL_set_fd(ssl, descriptor) || (host && !SSL_set1_host(ssl, host))) {
        SSL_free(ssl);
        return NULL;
    }
    struct in6_addr address;
    if (host && !ip_parse(text_of(host), &address))
        SSL_set_tlsext_host_name(ssl, host);
    (host ? SSL_set_connect_state : SSL_set_accept_state)(ssl);
    return (struct tls_session *)ssl;
}

void tls_session_destroy(struct tls_session *session)
{
    if (!session)
        return;
    SSL_shutdown((SSL *)session);
    SSL_free((SSL *)session);
}

static ssize_t outcome(const SSL *ssl, int result)
{
    switch (SSL_get_error(ssl, result)) {
    case SSL_ERROR_NONE:
        return result;
    case SSL_ERROR_WANT_READ:
        return IO_WANTS_READ;
    case SSL_ERROR_WANT_WRITE:
        return IO_WANTS_WRITE;
    case SSL_ERROR_ZERO_RETURN:
        return IO_ENDED;
    default:
        return IO_FAILED;
    }
}

/* The queue of errors is the thread's, so one that another connection left would fail this one. */

ssize_t tls_read(struct tls_session *session, void *bytes, size_t size)
{
    ERR_clear_error();
    return outcome((SSL *)session, SSL_read((SSL *)session, bytes, (int)size));
}

ssize_t tls_write(struct tls_session *session, const void *bytes, size_t size)
{
    ERR_clear_error();
    return outcome((SSL *)session, SSL_write((SSL *)session, bytes, (int)size));
}

bool tls_has_unread(const struct tls_session *session)
{
    return SSL_has_pending((const SSL *)session);
}

bool tls_is_in_handshake(const struct tls_session *session)
{
    return !SSL_is_init_finished((const SSL *)session);
}

const char *tls_failure(const struct tls_session *session)
{
    long verdict = SSL_get_verify_result((const SSL *)session);
    return verdict == X509_V_OK ? first_failure() : X509_verify_cert_error_string(verdict);
}
