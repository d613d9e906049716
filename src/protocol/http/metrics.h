/* The daemon's figures, in Prometheus's text format. */
#pragma once

#include "api/batch.h"

void metrics_encode(struct batch *batch, const struct call *call, struct buffer *out);
