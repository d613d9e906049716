#include "metrics/tally.h"

#include "base/counters.h"

#include <stdio.h>
#include <stdlib.h>

struct tally *tally_create(const char *name, size_t worker_count)
{
    size_t size = sizeof(struct tally) + worker_count * sizeof(((struct tally *)0)->by_worker[0]);
    struct tally *tally = aligned_alloc(alignof(struct tally), size);
    if (tally) {
        memset(tally, 0, size);
        tally->worker_count = worker_count;
        snprintf(tally->name, sizeof(tally->name), "%.*s", MAX_POLICY_NAME_BYTES, name);
    }
    return tally;
}

void tally_destroy(struct tally *tally)
{
    top_destroy(tally->top);
    free(tally);
}

static struct top *top_of(struct tally *tally)
{
    struct top *top = atomic_load_explicit(&tally->top, memory_order_acquire);
    if (top)
        return top;
    struct top *made = top_create();
    if (atomic_compare_exchange_strong(&tally->top, &top, made))
        return made;
    top_destroy(made);
    return top;
}

void tally_count_allowed(struct tally *tally, size_t worker)
{
    count_alone(&tally->by_worker[worker].decisions[DECISION_ALLOWED], 1);
}

void tally_count_denied(struct tally *tally, size_t worker, bool in_shadow, const struct key *key,
                        int64_t now_us)
{
    enum decision decision = in_shadow ? DECISION_WOULD_DENY : DECISION_DENIED;
    count_alone(&tally->by_worker[worker].decisions[decision], 1);
    struct top *top = top_of(tally);
    if (top)
        top_record(top, key, now_us);
}

uint64_t tally_total(const struct tally *tally, enum decision decision)
{
    uint64_t total = 0;
    for (size_t i = 0; i < tally->worker_count; i++)
        total +=
            atomic_load_explicit(&tally->by_worker[i].decisions[decision], memory_order_relaxed);
    return total;
}
