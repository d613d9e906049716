/* The servers, and which of them has each slot. A lone primary has the only slot, 0. */
#pragma once

#include "store/redis/format.h"
#include "store/redis/sentinels.h"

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
    const char *misconfiguration; /* why the listed servers cannot be used */

    struct sentinels sentinels;
    int64_t primary_epoch;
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

/* For a lone server that refuses keys of several slots: it hides shards, so it is from now on a
 * Cluster of one. Returns false for a real Cluster, where slots were kept apart already. */
bool nodes_keep_slots_apart(struct nodes *nodes, struct link *link);
