#include "core/ledger.h"

#include <assert.h>
#include <search.h>
#include <stdlib.h>
#include <sys/param.h>

/* With its node in the tree, and malloc's own words. */
#define SHARED_LIMIT_BYTES (sizeof(struct shared_limit) + 48)

/* A policy may hold this many times the memory that is still free. Alone it gets seven eighths of
 * the table, and the next one seven eighths of the rest, so no flood leaves the others nothing. */
#define SHARE_OF_FREE_MEMORY 7

/* An overdraft counts against its own policy only, so that it takes no room from the others. */
bool ledger_has_room_for(const struct ledger *ledger, const struct account *account)
{
    if (ledger->max_bytes == 0)
        return true;
    size_t overdraft = ledger->overdraft;
    size_t used_bytes = ledger->bytes;
    used_bytes -= MIN(used_bytes, overdraft);
    return used_bytes < ledger->max_bytes &&
           account->bytes <= SHARE_OF_FREE_MEMORY * (ledger->max_bytes - used_bytes);
}

void ledger_charge(struct ledger *ledger, struct account *account, size_t bytes)
{
    if (!ledger_has_room_for(ledger, account)) {
        ledger->overdraft += bytes;
        account->overdraft += bytes;
    }
    account->bytes += bytes;
}

void ledger_credit(struct ledger *ledger, struct account *account, size_t bytes)
{
    account->bytes -= bytes;
    for (size_t owed = account->overdraft; owed > 0;) {
        size_t paid = MIN(owed, bytes);
        if (atomic_compare_exchange_weak(&account->overdraft, &owed, owed - paid)) {
            ledger->overdraft -= paid;
            return;
        }
    }
}

static int compare_limits(const void *first, const void *second)
{
    const struct shared_limit *a = first;
    const struct shared_limit *b = second;
    int order = memcmp(&a->limit, &b->limit, sizeof(a->limit));
    return order ? order : strcmp(a->policy.text, b->policy.text);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(a, b);
}

static struct account *account_of(char *name)
{
    return (struct account *)(name - offsetof(struct account, name));
}

static void free_account(void *name)
{
    free(account_of(name));
}

void ledger_finish(struct ledger *ledger)
{
    tdestroy(ledger->limits, free);
    tdestroy(ledger->accounts, free_account);
}

static struct account *open_account(struct ledger *ledger, const char *name)
{
    char **found = tfind(name, &ledger->accounts, compare_names);
    if (found)
        return account_of(*found);
    struct account *account = calloc(1, sizeof(*account));
    if (!account)
        return NULL;
    memcpy(account->name, name, strlen(name) + 1);
    if (tsearch(account->name, &ledger->accounts, compare_names))
        return account;
    free(account);
    return NULL;
}

static struct shared_limit *add(struct ledger *ledger, const struct shared_limit *wanted)
{
    struct account *account = open_account(ledger, policy_name_account(&wanted->policy));
    struct shared_limit *shared = account ? malloc(sizeof(*shared)) : NULL;
    if (!shared)
        return NULL;
    *shared = (struct shared_limit){wanted->limit, wanted->policy, account, 1};
    if (!tsearch(shared, &ledger->limits, compare_limits)) {
        free(shared);
        return NULL;
    }
    ledger_charge(ledger, account, SHARED_LIMIT_BYTES);
    ledger->bytes += SHARED_LIMIT_BYTES;
    return shared;
}

__attribute__((noinline)) struct shared_limit *
ledger_hold(struct ledger *ledger, const struct policy_name *policy, const struct limit *limit)
{
    struct shared_limit wanted = {*limit, *policy};
    pthread_mutex_lock(&ledger->mutex);
    struct shared_limit **found = tfind(&wanted, &ledger->limits, compare_limits);
    struct shared_limit *shared = found ? shared_limit_hold(*found) : add(ledger, &wanted);
    pthread_mutex_unlock(&ledger->mutex);
    return shared;
}

void ledger_release(struct ledger *ledger, struct shared_limit *shared)
{
    /* Only the last hold ends under the lock, where nobody can find it meanwhile. */
    size_t holders = shared->holders;
    assert(holders > 0);
    while (holders > 1) {
        if (atomic_compare_exchange_weak(&shared->holders, &holders, holders - 1))
            return;
    }
    pthread_mutex_lock(&ledger->mutex);
    if (--shared->holders == 0) {
        tdelete(shared, &ledger->limits, compare_limits);
        ledger_credit(ledger, shared->account, SHARED_LIMIT_BYTES);
        ledger->bytes -= SHARED_LIMIT_BYTES;
        free(shared);
    }
    pthread_mutex_unlock(&ledger->mutex);
}

size_t ledger_buckets_of(struct ledger *ledger, const char *account)
{
    pthread_mutex_lock(&ledger->mutex);
    char **found = tfind(account, &ledger->accounts, compare_names);
    size_t buckets = found ? account_of(*found)->buckets : 0;
    pthread_mutex_unlock(&ledger->mutex);
    return buckets;
}

static void add_ids(const void *node, VISIT visit, void *total)
{
    if (visit == leaf || visit == postorder)
        *(size_t *)total += account_of(*(char *const *)node)->ids;
}

size_t ledger_ids(struct ledger *ledger)
{
    size_t total = 0;
    pthread_mutex_lock(&ledger->mutex);
    twalk_r(ledger->accounts, add_ids, &total);
    pthread_mutex_unlock(&ledger->mutex);
    return total;
}
