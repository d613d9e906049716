/* The Sentinels, which are asked a few times a second where the primary is. */
#pragma once

#include "store/redis/link.h"

struct sentinel {
    struct link *link;
    struct link_call epoch_call;
    struct link_call address_call;
    int64_t coming_epoch; /* of the answer that is half read */
    bool is_warned_of;

    bool has_answered; /* on this connection */
    int64_t epoch;     /* grows with each failover */
    struct redis_address primary;
};

struct sentinels {
    struct sentinel *all;
    size_t count;
};

/* Takes it zeroed, and starts connecting. Finish it even on failure. */
bool sentinels_init(struct sentinels *sentinels, struct redis_context *context);
void sentinels_finish(struct sentinels *sentinels);

void sentinels_tick(struct sentinels *sentinels, int64_t now_us);
/* Asks those that are due. Returns the one that knows of the latest failover, or NULL. */
const struct sentinel *sentinels_consult(struct sentinels *sentinels, int64_t now_us);
/* While none has named a primary: why not, or NULL if one may be about to. */
const char *sentinels_trouble(const struct sentinels *sentinels, int64_t now_us);
