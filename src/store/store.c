#include "store/store.h"

#define PREFETCH_KEYS 32

/* Returns the first request that it did not reach. */
static struct store_request *prefetch(struct rl_table *table, struct store_request *request)
{
    uint64_t hashes[PREFETCH_KEYS];
    size_t count = 0;
    for (; request && count + request->count <= PREFETCH_KEYS; request = request->next) {
        for (size_t i = 0; i < request->count; i++)
            hashes[count++] = request->steps[i].key.hash;
    }
    if (count > 1)
        rl_table_prefetch(table, hashes, count);
    return request;
}

void store_visit_prefetched(struct rl_table *table, struct store_request *request,
                            void (*visit)(void *context, struct store_request *), void *context)
{
    while (request) {
        const struct store_request *end = prefetch(table, request);
        for (; request && request != end; request = request->next)
            visit(context, request);
    }
}
