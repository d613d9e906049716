/* A connection's bytes. Its first ones choose HTTP, JSON lines or the Redis protocol. */
#include "rig.h"

#include <stdlib.h>

static const char config[] =
    "{\"policies\":{\"default\":{\"capacity\":5,\"refill\":0.5,"
    "                            \"overrides\":{\"vip\":{\"capacity\":9,\"refill\":0}}},"
    "               \"shadow\":{\"capacity\":1,\"refill\":1e15,\"shadow\":true},"
    "               \"q\":{\"capacity\":9,\"resets\":\"month\",\"time_zone\":\"America/Havana\","
    "                      \"plans\":{\"pro\":{\"capacity\":99}},\"block\":[1,9]},"
    "               \"w\":{\"capacity\":3,\"window\":9}, \"l\":{\"capacity\":2,\"lease\":9},"
    "               \"g\":{\"all\":[\"q\",\"w\",{\"policy\":\"l\",\"tokens\":1}]}},"
    " \"trusted_proxies\":[\"10.0.0.0/8\"],"
    " \"gates\":{\"g\":{\"limits\":[{\"key\":\"header:K\"},{\"key\":\"credential:C\"}]}}}";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct rig rig;
    if (!rig.api.store)
        rig_init(&rig, config);
    struct text bytes = {(const char *)data, size};
    size_t step = size % 2 ? size : size % 61 + 1;
    struct buffer replies = rig_converse(&rig, bytes, step, step);
    if (replies.failed)
        abort();
    buffer_finish(&replies);
    return 0;
}
