/* Daemons with their real queues, cohorts and commits, on a network that the seed makes up. It
 * stands in for their links and nodes. */
#pragma once

#include "server.h"
#include "store/redis/queue.h"

#define MAX_DAEMONS 16

struct network {
    int64_t round_trip_us; /* and up to a fifth more */
    bool is_cluster;
    int faults_percent; /* of commands: lost, answered late or never, or put off */
};

struct daemon {
    struct fleet *fleet;
    struct clock clock;
    struct redis_context context;
    struct nodes nodes;
    struct link link;
    struct known known;
    struct queue queue;
    struct message *writing;
    int64_t last_arrival_us; /* a connection keeps its order, both ways */
    int64_t last_reply_us;
};

struct fleet {
    struct network network;
    struct seed seed;
    struct arena arena;
    struct counters counters;
    struct server server;
    size_t count;
    struct daemon *daemons[MAX_DAEMONS];
};

/* Each daemon's clock is wrong by up to a day. */
void fleet_init(struct fleet *fleet, size_t count, struct network network);
void fleet_finish(struct fleet *fleet);

/* Sets the request's time. */
void daemon_submit(struct daemon *daemon, struct store_submission *submission);
