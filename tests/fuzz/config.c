/* A configuration file. */
#include "rig.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct config config;
    rig_configure(&config, (struct text){(const char *)data, size});
    config_finish(&config);
    return 0;
}
