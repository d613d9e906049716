/* The workers, and the listeners that feed them. */
#pragma once

#include "net/listener.h"
#include "net/tls.h"
#include "net/worker.h"

struct server;

struct server_options {
    struct net_context context;
    size_t worker_count;
    const struct listener *listeners; /* borrowed until the server stops accepting */
    size_t listener_count;
    struct tls_context *const *tls; /* read at each accept; change it in server_while_paused */
};

/* Starts serving at once. */
struct server *server_create(const struct server_options *options, struct error *error);
void server_stop_accepting(struct server *server);
/* Answers what has been read, then closes every connection. Accepts NULL. */
void server_destroy(struct server *server);

/* Calls `change` while every worker is between turns, so all see its effect at the same point. */
void server_while_paused(struct server *server, void (*change)(void *), void *context);
