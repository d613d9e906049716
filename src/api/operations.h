/* The table of operations, which gives HTTP its routes and lines their "op"s. */
#pragma once

#include "api/batch.h"
#include "json/fields.h"

struct operation {
    const char *name;
    enum role role;
    uint32_t fields;
    enum action action; /* of one on buckets, which needs no decoder of its own */
    /* Turns a request into the call's work. Replay has none either, and reads its own text. */
    bool (*decode)(struct batch *batch, struct call *call, const struct fields *fields,
                   struct error *error);
    bool answers_get;
};

extern const struct operation operations[];
extern const size_t operation_count;

#define OPERATION_CHECK (&operations[0])
#define OPERATION_REPLAY (&operations[1])

const struct operation *operation_named(struct text name);

bool operation_decode(const struct operation *operation, struct batch *batch, struct call *call,
                      const struct fields *fields, struct error *error);
/* From a whole document, which for check may be an array of requests. */
bool operation_decode_json(const struct operation *operation, struct batch *batch,
                           struct call *call, struct text text, struct error *error);
