#include "api/tally.h"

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
        snprintf(tally->name, sizeof(tally->name), "%.*s", RL_MAX_SPACE_BYTES, name);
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

void tally_record(struct tally *tally, size_t worker, const struct rl_step *step, bool allowed,
                  int64_t now_us)
{
    _Atomic uint64_t *outcomes = tally->by_worker[worker].outcomes;
    if (step->allowed && !step->would_deny) {
        /* A part that another held back neither let anything through nor denied it. */
        count_alone(&outcomes[OUTCOME_ALLOWED], allowed);
        return;
    }
    count_alone(&outcomes[step->would_deny ? OUTCOME_WOULD_DENY : OUTCOME_DENIED], 1);
    struct top *top = top_of(tally);
    if (top)
        top_record(top, &step->key, now_us);
}

uint64_t tally_total(const struct tally *tally, enum outcome outcome)
{
    uint64_t total = 0;
    for (size_t i = 0; i < tally->worker_count; i++)
        total += atomic_load_explicit(&tally->by_worker[i].outcomes[outcome], memory_order_relaxed);
    return total;
}
