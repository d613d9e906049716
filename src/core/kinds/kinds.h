/* Every kind of limit. The library leaves this list out, and so links only the bucket. */
#pragma once

#include "core/kind.h"

/* Ends with NULL. */
extern const struct kind *const kinds[];
