/* Every dialect that the daemon speaks. Each is one folder and one row of this list. */
#pragma once

#include "protocol/session.h"

/* Ends with NULL. */
extern const struct dialect *const dialects[];
