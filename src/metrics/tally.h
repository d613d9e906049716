/* What has been decided under one policy's name. It outlives reloads, so counters never restart. */
#pragma once

#include "metrics/top.h"

#include <stdalign.h>
#include <stdatomic.h>

enum decision {
    DECISION_ALLOWED,
    DECISION_DENIED,
    DECISION_WOULD_DENY,
    DECISION_COUNT,
};

struct tally {
    struct top *_Atomic top; /* made at the first denial */
    size_t worker_count;
    char name[MAX_POLICY_NAME_BYTES + 1];
    struct {
        alignas(64) _Atomic uint64_t decisions[DECISION_COUNT];
    } by_worker[];
};

struct tally *tally_create(const char *name, size_t worker_count);
void tally_destroy(struct tally *tally);

void tally_count_allowed(struct tally *tally, size_t worker);
void tally_count_denied(struct tally *tally, size_t worker, bool in_shadow, const struct key *key,
                        int64_t now_us);
uint64_t tally_total(const struct tally *tally, enum decision decision);
