/* What a server is asked about itself: on connecting, and then a few times a second. */
#pragma once

#include "store/redis/link.h"

#define CHECKUP_INTERVAL_US 250000

static inline bool checkup_is_due(const struct link_call *call, int64_t now_us)
{
    return !call->is_waiting && now_us - call->sent_us > CHECKUP_INTERVAL_US;
}

/* Logs in, and brings the link up or gives it a complaint. */
void checkup_greet(struct link *link);

/* Does nothing until it is due. */
void checkup_read_clock(struct link *link, int64_t now_us);
/* Tries a write that changes nothing, in the slot of the link's `probe_tag`. */
void checkup_probe(struct link *link);
