/* The operations on one user's bucket, or on a few together. */
#pragma once

#include "api/batch.h"
#include "api/fields.h"

typedef bool decoder(struct batch *batch, struct call *call, const struct fields *fields,
                     struct error *error);

decoder decode_check, decode_add, decode_peek, decode_refund, decode_charge, decode_resize,
    decode_remove;

/* Sets `*stamp_us` if the request has a timestamp that is not in the future. */
bool decode_timestamp(const struct batch *batch, const struct fields *fields, int64_t *stamp_us,
                      struct error *error);
bool decode_user(struct batch *batch, const struct fields *fields, struct text *user,
                 struct error *error);
