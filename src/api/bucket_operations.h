/* The operations on one user's bucket, or on a few together: from their fields to a request. */
#pragma once

#include "api/request.h"
#include "json/fields.h"

/* `takes` is the operation's fields, of which those about one bucket may be in the items of `all`.
 */
bool decode_bucket_operation(struct batch *batch, struct call *call, const struct fields *fields,
                             enum action action, uint32_t takes, struct error *error);
