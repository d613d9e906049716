/* The requests that one connection sent together. They are decoded into calls, run as one, and
 * answered in order. Running them as one lets the memory store overlap its cache misses, and lets
 * Redis commit them in one round trip. The batch owns all that its calls point to. */
#pragma once

#include "api/api.h"
#include "base/buffer.h"

struct batch;

/* One request, from when it is decoded until it is answered. */
struct call {
    struct call *next;
    const struct error *error; /* if set, it is the reply */
    void (*encode)(struct batch *batch, const struct call *call, struct buffer *out);
    void *frame; /* the dialect's own, for wrapping the reply */

    /* The work: a transaction, or items that each have one, or slow work. */
    struct store_request request;
    struct call *items; /* linked by `next` */
    /* Runs after all that came before it. Returns false if it will wake the batch instead. */
    bool (*start)(struct batch *batch, struct call *call);
    void *data;            /* for `start` and `encode` */
    struct store_job *job; /* slow work whose fault fails the call */

    bool is_all;
    bool shows_wait;
    bool must_persist;
    bool fails_with_items;
    bool is_degraded; /* it was answered without the store */
};

enum batch_phase {
    BATCH_OPEN,
    BATCH_APPLYING,
    BATCH_WORKING,
    BATCH_PERSISTING,
    BATCH_DONE,
};

struct batch {
    struct api *api;
    size_t worker;
    struct settings *settings;
    struct arena arena;
    struct moment moment;
    enum detail detail; /* for its opener to set */

    struct call *calls;
    struct call *last_call;
    size_t call_count;
    bool takes_no_more; /* its last call must not see what comes after it */

    /* What the last request named or brought, since the next one is likely the same. */
    const struct policy *named_policy;
    const struct limit *brought_limit;
    const struct policy *own_policy;

    enum batch_phase phase;
    bool holds_settings;
    struct store_submission submission;
    struct store_job persisting;

    /* Its opener's. The task is run on the waker's loop when work that it waited for has ended. */
    struct batch *next;
    void *owner;
    struct task task;
    struct waker waker;
};

struct batch *batch_open(struct api *api, size_t worker, struct loop *loop, int64_t now_us);
void batch_close(struct batch *batch);
void batch_free_spares(struct api *api);

/* Both return NULL when memory has run out. An item goes after `last`, or first if that is NULL. */
struct call *batch_add_call(struct batch *batch);
struct call *batch_add_item(struct batch *batch, struct call *call, struct call *last);
bool batch_is_full(const struct batch *batch);

/* Takes it as far as it can go now. Unless it is then done, run it again from its task. */
void batch_run(struct batch *batch);
/* Any batch that outlives the turn in which it was opened needs this. */
void batch_hold_settings(struct batch *batch);

/* Makes the error the call's reply, and drops whatever work it had. */
void call_fail(struct batch *batch, struct call *call, const struct error *error);
/* Makes `text`, which must outlive the call, its whole reply. */
bool call_reply_with(struct batch *batch, struct call *call, struct text text, struct error *error);
/* The reply of a call that is JSON, without the newline. */
void call_encode(struct batch *batch, const struct call *call, struct buffer *out);

static inline const struct transaction *call_transaction(const struct call *call)
{
    return &call->request.transaction;
}

/* Of its first step. */
static inline const struct outcome *call_outcome(const struct call *call)
{
    return &call->request.transaction.steps->outcome;
}

static inline bool call_is_check(const struct call *call)
{
    return call->request.transaction.count > 0 && call->request.transaction.action == ACTION_CHECK;
}
