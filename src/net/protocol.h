/* What the network layer and a protocol know of each other: bytes in, bytes out, and whose turn. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "net/loop.h"
#include "net/tls.h"

#include <netinet/in.h>

/* All that a connection holds of the input of a caller who is not yet trusted. */
#define UNTRUSTED_BYTES ((size_t)8192)

#define MAX_SOON 32 /* that are served together */

struct peer {
    bool on_unix_socket;
    struct in6_addr address;
};

struct channel {
    struct peer peer;
    size_t worker; /* the index of the one thread that serves it */
    struct loop *loop;
    /* For work that has ended, on that loop: gives the protocol a turn, and may close it. */
    void (*resume)(struct channel *channel);

    /* Set for each call. The protocol consumes whole requests only, and sees the rest again with
     * more behind it, perhaps at another address. It may write over bytes it has not consumed. */
    char *input;
    size_t input_length;
    struct buffer *output;
    int64_t now_us;
    bool input_stays; /* what is consumed now stays where it is throughout a TURN_WAIT */
    bool input_ended;
    bool stopping;
    bool others_are_ready; /* so the answer may be TURN_SOON */
    bool lacks_tls;        /* the caller speaks in the clear to a port with TLS */

    /* Set by the protocol. */
    bool trusted;
    bool is_busy;      /* work goes on elsewhere and will resume it, so it must not be closed */
    bool long_request; /* the unfinished request gets more time */
};

enum turn {
    TURN_READ,  /* no whole request is left */
    TURN_AGAIN, /* there may be more to do without reading */
    TURN_SOON,  /* a little was read: serve it again once others that are ready have been read */
    TURN_WAIT,  /* it is busy, and takes no more input until it is resumed */
    TURN_CLOSE,
};

struct protocol {
    void *(*open)(struct protocol *protocol, struct channel *channel);
    enum turn (*serve)(void *session);
    /* Before sessions that said TURN_SOON are served again, so that their cache misses overlap. */
    void (*prefetch)(void *const *sessions, size_t count);
    /* Gives a last reply, to the request that is unfinished. */
    enum turn (*refuse)(void *session, const struct error *error);
    void (*close)(void *session);
};

static inline struct text channel_input(const struct channel *channel)
{
    return (struct text){channel->input, channel->input_length};
}

static inline void channel_consume(struct channel *channel, size_t count)
{
    channel->input += count;
    channel->input_length -= count;
}
