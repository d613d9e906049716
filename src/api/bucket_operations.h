/* The operations on one user's bucket, or on a few together: from their fields to a request. */
#pragma once

#include "api/request.h"
#include "json/fields.h"

typedef bool decoder(struct batch *batch, struct call *call, const struct fields *fields,
                     struct error *error);

decoder decode_check, decode_add, decode_peek, decode_refund, decode_charge, decode_resize,
    decode_remove;

bool decode_user(struct batch *batch, const struct fields *fields, struct text *user,
                 struct error *error);
