/* What a policy's on_failure makes of a request that the store could not decide. */
#pragma once

#include "store/store.h"

/* Returns whether the request now has its outcomes. If not, its fault or its failure says why. */
bool fall_back(struct store *store, struct store_request *request, struct moment moment);
