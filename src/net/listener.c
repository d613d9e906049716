#include "net/listener.h"

#include "base/decimal.h"
#include "base/ip.h"

#include <errno.h>
#include <event2/util.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static bool parse_path(struct text path, struct address *address, struct error *error)
{
    struct sockaddr_un *local = &address->socket.local;
    if (path.length == 0 || path.length >= sizeof(local->sun_path))
        return FAIL(error, "the path of a Unix socket must be 1 to %zu bytes long",
                    sizeof(local->sun_path) - 1);
    local->sun_family = AF_UNIX;
    memcpy(local->sun_path, path.bytes, path.length);
    address->length = sizeof(*local);
    return true;
}

bool address_parse(struct text text, struct address *address, struct error *error)
{
    *address = (struct address){.tls = text_skip_prefix(&text, "tls:")};
    if (text_skip_prefix(&text, "unix:"))
        return parse_path(text, address, error);

    struct text host;
    struct text port;
    struct in6_addr ip;
    int64_t number;
    if (!split_host_port(text, &host, &port) || !decimal_parse_integer(port, 0, 65535, &number) ||
        !ip_parse(text_is(host, "localhost") ? text_of("127.0.0.1") : host, &ip))
        return FAIL(error, "\"%.*s\" is not an address like 127.0.0.1:8429, [::1]:8429 or %s",
                    TEXT_EXCERPT(text), "unix:/run/ratelimitd/socket");

    in_port_t wire_port = htons((uint16_t)number);
    struct sockaddr_in ipv4 = {AF_INET, wire_port, {ip.s6_addr32[3]}, {0}};
    struct sockaddr_in6 ipv6 = {.sin6_family = AF_INET6, .sin6_port = wire_port, .sin6_addr = ip};
    bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(&ip);
    address->length = is_ipv4 ? sizeof(ipv4) : sizeof(ipv6);
    memcpy(&address->socket, is_ipv4 ? (void *)&ipv4 : (void *)&ipv6, address->length);
    return true;
}

struct address_name address_name(const struct address *address)
{
    struct address_name name;
    const char *tls = address->tls ? "tls:" : "";
    if (address->socket.any.sa_family == AF_UNIX) {
        snprintf(name.text, sizeof(name.text), "%sunix:%.107s", tls,
                 address->socket.local.sun_path);
        return name;
    }
    char host[64] = "?";
    char port[8] = "?";
    getnameinfo(&address->socket.any, address->length, host, sizeof(host), port, sizeof(port),
                NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(name.text, sizeof(name.text), strchr(host, ':') ? "%s[%s]:%s" : "%s%s:%s", tls, host,
             port);
    return name;
}

bool address_is_private(const struct address *address)
{
    struct in6_addr ip = ip_of_socket(&address->socket.any);
    return address->socket.any.sa_family == AF_UNIX || ip_is_loopback(&ip);
}

static void enable(int descriptor, int level, int option)
{
    setsockopt(descriptor, level, option, &(int){1}, sizeof(int));
}

/* A killed daemon leaves its socket's file behind. Anything else at that path is left alone. */
static void remove_stale_socket(const struct address *address)
{
    struct stat status;
    if (lstat(address->socket.local.sun_path, &status) != 0 || !S_ISSOCK(status.st_mode))
        return;
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return;
    if (connect(probe, &address->socket.any, address->length) != 0 && errno == ECONNREFUSED)
        unlink(address->socket.local.sun_path);
    close(probe);
}

bool listener_open(struct listener *listener, const struct address *address, struct error *error)
{
    int family = address->socket.any.sa_family;
    int descriptor = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    *listener = (struct listener){.address = *address, .descriptor = descriptor};
    if (family == AF_UNIX)
        remove_stale_socket(address);
    else if (descriptor >= 0)
        enable(descriptor, SOL_SOCKET, SO_REUSEADDR);
    if (family == AF_INET6 && descriptor >= 0)
        enable(descriptor, IPPROTO_IPV6, IPV6_V6ONLY);

    bool bound = descriptor >= 0 && bind(descriptor, &address->socket.any, address->length) == 0;
    listener->owns_path = bound && family == AF_UNIX;
    /* As open to local users as loopback is. Its directory is the place to narrow that. */
    if (!bound || (listener->owns_path && chmod(address->socket.local.sun_path, 0666) != 0) ||
        listen(descriptor, SOMAXCONN) != 0)
        return FAIL(error, "cannot listen on %s: %s", address_name(address).text, strerror(errno));
    return listener_adopt(listener, descriptor, address->tls, error);
}

bool listener_adopt(struct listener *listener, int descriptor, bool tls, struct error *error)
{
    struct address *address = &listener->address;
    *address = (struct address){.length = sizeof(address->socket), .tls = tls};
    listener->descriptor = descriptor;

    int listening = 0;
    getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){sizeof(listening)});
    if (!listening || getsockname(descriptor, &address->socket.any, &address->length) != 0 ||
        evutil_make_socket_nonblocking(descriptor) != 0)
        return FAIL(error, "descriptor %d is not a listening socket", descriptor);
    /* Accepted sockets inherit it. */
    if (address->socket.any.sa_family != AF_UNIX)
        enable(descriptor, IPPROTO_TCP, TCP_NODELAY);
    return true;
}

void listener_close(struct listener *listener)
{
    if (listener->owns_path)
        unlink(listener->address.socket.local.sun_path);
    if (listener->descriptor >= 0)
        close(listener->descriptor);
    listener->descriptor = -1;
    listener->owns_path = false;
}
