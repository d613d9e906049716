#include "store/store.h"

#define PREFETCH_KEYS 32

struct store_request *store_prefetch(struct rl_table *table, struct store_request *request)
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
