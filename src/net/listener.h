/* Addresses to listen on, and the sockets that do. */
#pragma once

#include "base/error.h"

#include <sys/socket.h>
#include <sys/un.h>

struct address {
    union {
        struct sockaddr any;
        struct sockaddr_un local;
        struct sockaddr_storage storage;
    } socket;
    socklen_t length;
    bool tls;
};

struct address_name {
    char text[sizeof(struct sockaddr_un) + 16];
};

struct listener {
    struct address address;
    int descriptor;
    bool owns_path; /* its Unix socket's file goes when it does */
};

/* "127.0.0.1:8429", "[::1]:8429" or "unix:/path", each with an optional "tls:" in front. */
bool address_parse(struct text text, struct address *address, struct error *error);
struct address_name address_name(const struct address *address);
/* Whether only this machine can reach it. */
bool address_is_private(const struct address *address);

bool listener_open(struct listener *listener, const struct address *address, struct error *error);
/* Takes over a socket that is listening already. */
bool listener_adopt(struct listener *listener, int descriptor, bool tls, struct error *error);
void listener_close(struct listener *listener);
