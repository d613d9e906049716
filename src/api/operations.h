/* The table of operations, which gives HTTP its routes and lines their "op"s. */
#pragma once

#include "api/batch.h"
#include "api/fields.h"

/* Above what 1,000 checks of 16 buckets need, and a tree of it takes about 20 MB. */
#define MAX_REQUEST_TOKENS 300000

struct operation {
    const char *name;
    enum role role;
    uint32_t fields;
    /* Turns a request into the call's work. NULL for replay, which is never one tree. */
    bool (*decode)(struct batch *batch, struct call *call, const struct fields *fields,
                   struct error *error);
    bool answers_get;
};

extern const struct operation operations[];
extern const size_t operation_count;

#define OPERATION_CHECK (&operations[0])
#define OPERATION_REPLAY (&operations[1])

const struct operation *operation_named(struct text name);

/* For check, the request may be an array of them. */
bool operation_decode(const struct operation *operation, struct batch *batch, struct call *call,
                      const cJSON *request, struct error *error);
