/* What this daemon knows of the buckets: what Redis last held, and what it has decided alone since.
 * The first gives the guesses. The second never reaches Redis. Any thread may use them. */
#pragma once

#include "core/table.h"

#include <pthread.h>

struct known {
    struct table *confirmed;
    struct table *local;
    size_t max_local_bytes;
    pthread_mutex_t local_mutex;
    _Atomic bool has_decided_alone;
    const char *_Atomic const *trouble; /* why Redis is not ready, or NULL */
};

/* A NULL record is an absent one. It replaces what was decided alone, if Redis is well or it is
 * news. */
void known_learn(struct known *known, const struct key *key, const struct record *record);
/* The transaction's time must be Redis's. */
enum failure known_decide_alone(struct known *known, struct transaction *transaction);
