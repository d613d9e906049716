/* Sockets stay blocking, with a deadline: reads follow epoll, and writes fit their buffers. */
#include "load.h"

#include <err.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#ifdef BENCH_TLS
#include <openssl/ssl.h>

/* The certificate goes unverified: the server is a throwaway one on loopback. */
static SSL_CTX *tls_create(void)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    if (context == NULL) {
        errx(EXIT_FAILURE, "cannot set up TLS");
    }
    return context;
}

static SSL *tls_open(SSL_CTX *context, int fd)
{
    SSL *tls = SSL_new(context);
    if (tls == NULL || SSL_set_fd(tls, fd) != 1 || SSL_connect(tls) != 1) {
        errx(EXIT_FAILURE, "the TLS handshake failed");
    }
    /* Otherwise a read that finds only a session ticket would block. */
    SSL_clear_mode(tls, SSL_MODE_AUTO_RETRY);
    return tls;
}

static size_t tls_receive(SSL *tls, char *bytes, size_t room)
{
    size_t received = 0;
    if (SSL_read_ex(tls, bytes, room, &received) != 1 &&
        SSL_get_error(tls, 0) != SSL_ERROR_WANT_READ) {
        errx(EXIT_FAILURE, "the server closed a TLS connection");
    }
    return received;
}
#endif

static bool skip_prefix(const char **text, const char *prefix)
{
    size_t size = strlen(prefix);
    if (strncmp(*text, prefix, size) != 0) {
        return false;
    }
    *text += size;
    return true;
}

static void endpoint_init_unix(struct endpoint *endpoint, const char *path)
{
    struct sockaddr_un *address = &endpoint->address.local;
    if (strlen(path) >= sizeof address->sun_path) {
        errx(EXIT_FAILURE, "'%s' is too long for a socket's path", path);
    }
    address->sun_family = AF_UNIX;
    memcpy(address->sun_path, path, strlen(path) + 1);
    endpoint->address_size = sizeof *address;
}

void endpoint_init(struct endpoint *endpoint, const char *text)
{
    const char *rest = text;
    if (skip_prefix(&rest, "unix:")) {
        endpoint_init_unix(endpoint, rest);
        return;
    }
    if (skip_prefix(&rest, "tls:")) {
#ifdef BENCH_TLS
        endpoint->tls = tls_create();
#else
        errx(EXIT_FAILURE, "built without OpenSSL");
#endif
    }
    char *end = NULL;
    unsigned long port = skip_prefix(&rest, "127.0.0.1:") ? strtoul(rest, &end, 10) : 0;
    if (port == 0 || port > UINT16_MAX || *end != '\0') {
        errx(EXIT_FAILURE, "'%s' is not 127.0.0.1:PORT, tls:127.0.0.1:PORT or unix:PATH", text);
    }
    endpoint->address.tcp = (struct sockaddr_in){
        .sin_family = AF_INET,
        .sin_port = htons((uint16_t)port),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
    };
    endpoint->address_size = sizeof endpoint->address.tcp;
}

static bool configure_socket(int fd, const struct endpoint *endpoint)
{
    const struct timeval deadline = {.tv_sec = STALL_SECONDS};
    /* Closing by reset leaves no TIME_WAIT, so that reconnecting never runs out of ports. */
    const struct linger reset = {.l_onoff = 1, .l_linger = 0};
    const int on = 1;
    return setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &deadline, sizeof deadline) == 0 &&
           setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &deadline, sizeof deadline) == 0 &&
           setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset) == 0 &&
           (endpoint->address.any.sa_family == AF_UNIX ||
            setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0);
}

void link_open(struct link *link, const struct endpoint *endpoint)
{
    *link = (struct link){.fd = socket(endpoint->address.any.sa_family, SOCK_STREAM, 0)};
    if (link->fd < 0 || !configure_socket(link->fd, endpoint) ||
        connect(link->fd, &endpoint->address.any, endpoint->address_size) != 0) {
        err(EXIT_FAILURE, "connect");
    }
#ifdef BENCH_TLS
    if (endpoint->tls != NULL) {
        link->tls = tls_open(endpoint->tls, link->fd);
    }
#endif
}

void link_close(struct link *link)
{
#ifdef BENCH_TLS
    SSL_free(link->tls);
#endif
    close(link->fd);
}

void link_send(struct link *link, const char *bytes, size_t size)
{
#ifdef BENCH_TLS
    if (link->tls != NULL) {
        size_t sent = 0;
        if (SSL_write_ex(link->tls, bytes, size, &sent) != 1) {
            errx(EXIT_FAILURE, "the server stopped reading from a TLS connection");
        }
        return;
    }
#endif
    if (send(link->fd, bytes, size, 0) != (ssize_t)size) {
        err(EXIT_FAILURE, "send");
    }
}

size_t link_receive(struct link *link, char *bytes, size_t room)
{
#ifdef BENCH_TLS
    if (link->tls != NULL) {
        return tls_receive(link->tls, bytes, room);
    }
#endif
    ssize_t received = recv(link->fd, bytes, room, 0);
    if (received < 0) {
        err(EXIT_FAILURE, "recv");
    }
    if (received == 0) {
        errx(EXIT_FAILURE, "the server closed a connection");
    }
    return (size_t)received;
}
