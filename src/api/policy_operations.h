/* The operations that look at, or clear, a whole policy or all of them. */
#pragma once

#include "api/batch.h"
#include "json/fields.h"

typedef bool decoder(struct batch *batch, struct call *call, const struct fields *fields,
                     struct error *error);

decoder decode_reset, decode_prune, decode_policies, decode_explain, decode_top;
