/* A replay reads its events one at a time, and must accept nothing that is not JSON as a whole. */
#include "replay/replay.h"
#include "rig.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text request = {(const char *)data, size};
    struct config config;
    struct buffer reply = {0};
    struct arena arena = {0};
    struct error error;
    cJSON document;
    if (!rig_configure(&config, text_of("{}")))
        abort();
    if (replay_run(&(struct replay_request){request}, config.settings, &reply, &error) &&
        (!json_read_document(request, &arena, &document, &error) ||
         !json_read_document(buffer_text(&reply), &arena, &document, &error)))
        abort();
    arena_finish(&arena);
    buffer_finish(&reply);
    config_finish(&config);
    return 0;
}
