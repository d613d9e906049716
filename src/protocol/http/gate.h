/* A proxy's question about a visitor, as one check of all the gate's limits. */
#pragma once

#include "api/batch.h"
#include "protocol/http/parser.h"

bool gate_decode(const struct gate *gate, const struct http_head *head, struct batch *batch,
                 struct call *call, struct error *error);
