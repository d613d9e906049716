/* What a table's records have in common, and whose memory they take. Each pair of a policy and a
 * limit is kept once, for as long as a record was last used under it. Any thread may call. */
#pragma once

#include "core/key.h"
#include "core/kind.h"

#include <pthread.h>
#include <stdatomic.h>

/* What one policy holds. */
struct account {
    _Atomic size_t bytes;
    _Atomic size_t overdraft; /* those of them that it took when it had no room */
    _Atomic size_t buckets;
    _Atomic size_t ids;
    char name[MAX_POLICY_NAME_BYTES + 1];
};

struct shared_limit {
    struct limit limit;
    struct policy_name policy;
    struct account *account;
    _Atomic size_t holders; /* last, and so away from what every check reads */
};

struct ledger {
    pthread_mutex_t mutex;
    void *limits;             /* tsearch trees */
    void *accounts;           /* of their names */
    _Atomic size_t bytes;     /* of the whole table, with what is dead but not yet given back */
    _Atomic size_t overdraft; /* of all accounts */
    size_t max_bytes;         /* 0 for no bound */
};

#define LEDGER_INIT(bound)                                                                         \
    {                                                                                              \
        .mutex = PTHREAD_MUTEX_INITIALIZER, .max_bytes = (bound)                                   \
    }

/* Whether the policy may have a new record. */
bool ledger_has_room_for(const struct ledger *ledger, const struct account *account);
/* Neither can fail: what a known user's record grows by is never refused. */
void ledger_charge(struct ledger *ledger, struct account *account, size_t bytes);
void ledger_credit(struct ledger *ledger, struct account *account, size_t bytes);

void ledger_finish(struct ledger *ledger);

/* NULL when memory has run out. */
struct shared_limit *ledger_hold(struct ledger *ledger, const struct policy_name *policy,
                                 const struct limit *limit);
void ledger_release(struct ledger *ledger, struct shared_limit *shared);
size_t ledger_buckets_of(struct ledger *ledger, const char *account);
size_t ledger_ids(struct ledger *ledger);

/* For one that the caller holds already. */
static inline struct shared_limit *shared_limit_hold(struct shared_limit *shared)
{
    atomic_fetch_add_explicit(&shared->holders, 1, memory_order_relaxed);
    return shared;
}
