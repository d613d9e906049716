/* A replay reads its events one at a time, and must accept nothing that is not JSON as a whole. */
#include "api/replay.h"
#include "rig.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text request = {(const char *)data, size};
    struct config config;
    struct buffer reply = {0};
    struct arena arena = {0};
    struct error error;
    if (!rig_configure(&config, text_of("{}")))
        abort();
    if (replay_run(request, config.settings, false, &reply, &error) &&
        (!json_parse(&arena, request, SIZE_MAX, &error) ||
         !json_parse(&arena, buffer_text(&reply), SIZE_MAX, &error)))
        abort();
    arena_finish(&arena);
    buffer_finish(&reply);
    config_finish(&config);
    return 0;
}
