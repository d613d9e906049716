/* One connection to one Redis server. It notices silence, and reconnects by itself. */
#pragma once

#include "base/buffer.h"
#include "net/stream.h"
#include "store/redis/context.h"

#include <event2/event_struct.h>
#include <hiredis.h>
#include <netdb.h>

#define FAULT_UNREACHABLE "Redis cannot be reached"
#define FAULT_SILENT "Redis did not answer in time"
#define FAULT_LOADING "Redis is loading its data"
#define FAULT_REFUSED "Redis refused a command; the daemon's log has its reason"
#define FAULT_LOST "the connection to Redis was lost"
#define FAULT_NO_MEMORY "the daemon is out of memory"

/* A command that waits for its reply, which is NULL if the connection was lost. */
struct link_call {
    void (*answered)(struct link_call *call, const redisReply *reply);
    void (*overdue)(struct link_call *call); /* optional: it is no use waiting any longer */
    int64_t sent_us;
    bool is_waiting;
    STAILQ_ENTRY(link_call) queue;
};

enum link_state {
    LINK_DOWN,
    LINK_RESOLVING,
    LINK_CONNECTING,
    LINK_GREETING,
    LINK_UP,
};

/* What the server has said of itself, and the calls in which checkup.c asks. */
struct checkup {
    bool is_cluster;
    bool is_replica;
    bool is_loading;
    bool takes_writes;
    int64_t clock_offset_us; /* from the daemon's clock to the server's */

    struct link_call login;
    struct link_call select;
    struct link_call info;
    struct link_call time;
    struct link_call probe;
    unsigned probe_tag;
    char server_error[160];
};

struct link {
    struct redis_context *context;
    struct redis_address address;
    void (*greet)(struct link *link); /* on each new connection */
    bool is_sentinel;
    enum link_state state;
    bool has_failed; /* so waiting for the next connection is no use */
    int64_t round_trip_us;
    struct checkup checkup;

    /* Its owner's. */
    struct link *next;
    bool is_configured;

    /* Its own. */
    struct task resolving;
    int resolver_status;
    struct addrinfo *candidates;
    const struct addrinfo *candidate;
    int64_t attempt_us;
    struct stream stream;
    struct event read_event;
    struct event write_event;
    struct buffer output;
    redisReader *reader;
    STAILQ_HEAD(, link_call) calls;
    int64_t heard_us;
    const char *complaint; /* set by a call that finds the server unfit, to end the connection */
};

/* Starts connecting. */
struct link *link_create(struct redis_context *context, const struct redis_address *address,
                         void (*greet)(struct link *link));
/* Answers its calls with NULL. No resolver may still be working for it. */
void link_destroy(struct link *link);
/* Reconnects, or gives up on a silent server, as is due. */
void link_tick(struct link *link, int64_t now_us);

/* NULL if it is up and keeping up, or else why not. */
const char *link_trouble(const struct link *link, int64_t now_us);
/* Whether it is not up, but likely to be in a moment. */
bool link_is_coming_up(const struct link *link, int64_t now_us);
/* Ends the greeting. */
void link_come_up(struct link *link);
/* Logs an error that the server gave instead of doing as asked, and returns it as a fault. */
const char *link_note_refusal(const struct link *link, struct text error);

/* On a link that is up: starts a command, whose words must follow at once. */
void link_begin(struct link *link, struct link_call *call, size_t word_count);
void link_put(struct link *link, struct text word);
/* A whole command, whose words end with NULL. */
void link_send(struct link *link, struct link_call *call, const char *const *words);

static inline struct text reply_text(const redisReply *reply)
{
    return reply && reply->str ? (struct text){reply->str, reply->len} : text_of("");
}

static inline bool reply_mentions(const redisReply *reply, const char *words)
{
    return strstr(reply_text(reply).bytes, words) != NULL;
}
