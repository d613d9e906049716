/* The servers, and which of them has each slot. A lone primary has the only slot, 0. */
#pragma once

#include "store/redis/format.h"
#include "store/redis/link.h"

struct nodes {
    struct redis_context *context;
    struct link *links;
    struct link *owners[REDIS_SLOTS];
    size_t slot_count;           /* 0 until a server has said what it is */
    const char *_Atomic trouble; /* any thread may read it */

    char script_name[41]; /* empty until a server has given it */
    size_t scan_count;

    struct event *tick;
    struct link_call slots_call;
    struct link *asked; /* for the slots, while it has not answered */
    size_t askings;
    bool map_is_stale;
    int64_t refused_us;
    int64_t refusal_logged_us;
};

/* Takes it zeroed, and starts connecting. Finish it even on failure, once the resolvers have ended:
 * what is in flight is then answered, and every way has a fault. */
bool nodes_init(struct nodes *nodes, struct redis_context *context);
void nodes_finish(struct nodes *nodes);

static inline bool nodes_are_cluster(const struct nodes *nodes)
{
    return nodes->slot_count > 1;
}

/* A link that can take a command now. Without one, `fault` says why, or is NULL if one is being
 * made and trying again shortly is worth it. */
struct way {
    struct link *link;
    const char *fault;
};
struct way nodes_way(struct nodes *nodes, uint16_t slot);
/* For work without a deadline, to which a slow link will do. */
struct way nodes_way_patiently(struct nodes *nodes, uint16_t slot);
/* The way for the "SLOT HOST:PORT" of a redirect, which is kept if `lasting`. */
struct way nodes_redirect(struct nodes *nodes, const struct link *from, struct text target,
                          bool lasting);

/* Logs an error that a server gave instead of doing as asked, and returns it as a fault. */
const char *nodes_note_refusal(struct nodes *nodes, const struct link *link, struct text error);
