/* The least that a server can do: one recv, then one send of a fixed reply. */
#include <err.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    MAX_EVENTS = 256,
    IDLE_EXIT_MS = 300000
};

static int listen_on_loopback(uint16_t port)
{
    const struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons(port),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
    };
    const int on = 1;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    /* Accepted sockets inherit TCP_NODELAY. */
    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
        bind(fd, (const struct sockaddr *)&address, sizeof address) != 0 ||
        listen(fd, SOMAXCONN) != 0) {
        err(EXIT_FAILURE, "cannot listen on port %d", port);
    }
    return fd;
}

static void watch(int epoll, int fd)
{
    struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};
    if (fd < 0 || epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) != 0) {
        err(EXIT_FAILURE, "cannot watch a socket");
    }
}

static void answer(int fd, const char *reply, size_t size)
{
    char request[16384];
    if (recv(fd, request, sizeof request, 0) <= 0 || send(fd, reply, size, MSG_NOSIGNAL) < 0) {
        close(fd);
    }
}

int main(int argc, char **argv)
{
    unsigned long port = argc == 3 ? strtoul(argv[1], NULL, 10) : 0;
    if (port == 0 || port > UINT16_MAX) {
        errx(EXIT_FAILURE, "usage: bench-floor PORT REPLY");
    }
    const char *reply = argv[2];
    size_t reply_size = strlen(reply);
    int listener = listen_on_loopback((uint16_t)port);
    int epoll = epoll_create1(0);
    watch(epoll, listener);

    struct epoll_event events[MAX_EVENTS];
    for (int count; (count = epoll_wait(epoll, events, MAX_EVENTS, IDLE_EXIT_MS)) != 0;) {
        for (int i = 0; i < count; i++) {
            if (events[i].data.fd == listener) {
                watch(epoll, accept(listener, NULL, NULL));
            } else {
                answer(events[i].data.fd, reply, reply_size);
            }
        }
    }
    return EXIT_SUCCESS;
}
