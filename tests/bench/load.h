/* A load generator for HTTP, JSON lines and RESP. Every failure ends the program with a message. */
#ifndef BENCH_LOAD_H
#define BENCH_LOAD_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/un.h>

enum {
    STALL_SECONDS = 20
};

/* load_link.c: one connection, plain or TLS */

struct endpoint {
    union {
        struct sockaddr any;
        struct sockaddr_in tcp;
        struct sockaddr_un local;
    } address;
    socklen_t address_size;
    struct ssl_ctx_st *tls;
};

struct link {
    int fd;
    struct ssl_st *tls;
};

/* 127.0.0.1:PORT, tls:127.0.0.1:PORT or unix:PATH; no other host can be named. */
void endpoint_init(struct endpoint *endpoint, const char *text);
void link_open(struct link *link, const struct endpoint *endpoint);
void link_close(struct link *link);
void link_send(struct link *link, const char *bytes, size_t size);
/* 0 when TLS read only a message of its own. */
size_t link_receive(struct link *link, char *bytes, size_t room);

/* load_request.c: requests from a template */

enum {
    USER_DIGITS = 8,
    SERIAL_DIGITS = 12,
    MAX_USERS = 100000000
};

struct requests {
    /* Every USER_DIGITS '#' in the template, adjacent or not, become one user's number.
     * As many '~' repeat the last one, and SERIAL_DIGITS '@' are unique to the request. */
    const char *template;
    uint64_t users;
    uint64_t seed;
    bool once; /* Each user once, in scattered order, instead of random draws. */

    size_t size;
    size_t *holes;
    size_t hole_count;
    uint64_t stride;
    uint64_t drawn;
    uint64_t serial;
    bool has_extras;
};

/* Fills in the second group of members from the first. */
void requests_init(struct requests *requests);
void requests_finish(struct requests *requests);
bool requests_exhausted(const struct requests *requests);
/* Writes requests->size bytes. */
void requests_render(struct requests *requests, char *out);

/* load_reply.c: where a reply ends, and what it says */

enum outcome {
    OUTCOME_ALLOWED,
    OUTCOME_DENIED,
    OUTCOME_ERROR,
    OUTCOME_COUNT
};

struct protocol {
    const char *name;
    /* The size of the first reply, or 0 while it is incomplete. */
    size_t (*frame)(const char *bytes, size_t size);
    /* As far as the protocol itself tells. */
    enum outcome (*classify)(const char *reply, size_t size);
};

const struct protocol *protocol_find(const char *name);

/* load_latency.c: a histogram that is exact to 1% */

enum {
    LATENCY_STEP_BITS = 7,
    LATENCY_BINS = 64 << LATENCY_STEP_BITS
};

struct latency {
    uint64_t bins[LATENCY_BINS];
    uint64_t count;
    uint64_t max_ns;
};

void latency_record(struct latency *latency, uint64_t elapsed_ns);
double latency_quantile_us(const struct latency *latency, double quantile);

/* load_run.c: the event loop */

enum {
    MAX_ENDPOINTS = 8
};

struct plan {
    struct endpoint endpoints[MAX_ENDPOINTS];
    size_t endpoint_count;
    const struct protocol *protocol;
    struct requests requests;
    const char *greeting;
    const char *denial;
    size_t connections;
    size_t depth;
    size_t idle;
    uint64_t rate;
    uint64_t duration_ms;
    bool reconnect;
    bool supervised;
};

struct tally {
    uint64_t replies[OUTCOME_COUNT];
    uint64_t elapsed_ns;
    struct latency latency;
};

/* Connecting and closing lie outside run_measure, so that they stay out of the server's figure. */
struct run *run_create(struct plan *plan);
const struct tally *run_measure(struct run *run);
void run_destroy(struct run *run);

/* load.c */

/* Zeroed, and never NULL. */
void *allocate(size_t count, size_t size);

#endif
