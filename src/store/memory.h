/* The default store: one table in this process, swept in the background and optionally saved. */
#pragma once

#include "store/store.h"

struct store *memory_store_create(const struct store_options *options, struct error *error);
