/* The buckets behind CL.THROTTLE: a space of their own, where the key alone names a bucket. */
#pragma once

#include "api/batch.h"

struct throttle {
    struct text key;
    int64_t max_burst;
    int64_t count;
    int64_t period_s;
    int64_t quantity; /* 0 looks without taking */
};

/* Both copy the key. */
bool decode_throttle(struct batch *batch, struct call *call, const struct throttle *throttle,
                     struct error *error);
bool decode_throttle_removal(struct batch *batch, struct call *call, struct text key,
                             struct error *error);
