/* The operations that look at, or clear, a whole policy or all of them. */
#pragma once

#include "api/bucket_operations.h"

decoder decode_reset, decode_prune, decode_policies, decode_explain, decode_top;
