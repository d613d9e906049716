/* The daemon's figures, in Prometheus's text format. */
#pragma once

#include "api/batch.h"

void metrics_record_latency(struct api_worker *worker, size_t requests, int64_t latency_us);
void metrics_encode(struct batch *batch, const struct call *call, struct buffer *out);
