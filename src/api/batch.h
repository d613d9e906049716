/* The requests that one connection sent together. They are decoded into calls, run as one, and
 * answered in order. Running them as one lets the memory store overlap its cache misses, and lets
 * Redis commit them in one round trip. The batch owns all that its calls point to. */
#pragma once

#include "api/api.h"
#include "base/buffer.h"

struct batch;

struct call {
    struct call *next;
    const struct error *error; /* if set, it is the reply */
    void (*encode)(struct batch *batch, const struct call *call, struct buffer *out);

    /* The work: steps on buckets, or items that each have some, or slow work. */
    struct store_request request;
    struct call *items;
    size_t item_count;
    /* Runs after the calls before it. Returns false if it will wake the batch instead. */
    bool (*start)(struct batch *batch, struct call *call);
    void *data;            /* for `start` and `encode` */
    struct store_job *job; /* slow work whose fault fails the call */

    bool is_decision; /* a check, which tallies count */
    bool is_all;
    bool shows_wait;
    bool must_persist;
    bool fails_with_items;

    /* The protocol's own, for wrapping the reply. */
    struct {
        const char *content_type;
        const char *extra_headers;
        const char *error_word;
        uint16_t deny_status;
        uint8_t options;
    } frame;
};

enum batch_phase {
    BATCH_OPEN,
    BATCH_APPLYING,
    BATCH_WORKING,
    BATCH_PERSISTING,
};

struct batch {
    struct batch *next_spare;
    struct api *api;
    size_t worker;
    struct settings *settings;
    struct waker waker;
    struct arena arena;
    struct rl_time time;

    struct call *calls;
    struct call *last_call;
    size_t call_count;
    bool closed; /* takes no more calls */

    /* The last limit that a caller brought, since the next one is likely the same. */
    const struct policy *own_policy;
    const struct rl_limit *throttle_limit;

    enum batch_phase phase;
    bool holds_settings;
    struct store_submission submission;
    struct store_request **next_request;
    struct store_job persisting;
};

struct batch *batch_open(struct api *api, size_t worker, struct waker waker, int64_t now_us);
void batch_close(struct batch *batch);
void batch_free_spares(struct api_worker *worker);

/* NULL when memory has run out. */
struct call *batch_add(struct batch *batch);
bool batch_is_full(const struct batch *batch);

/* Returns true when every call has its answer. Otherwise call it again once the waker is woken. */
bool batch_run(struct batch *batch);

/* Gives the call this many steps at the batch's time, for settings_aim to fill in. */
struct rl_step *call_add_steps(struct batch *batch, struct call *call, size_t count);
/* Gives the call items that are parts of one answer: if one of them fails, so does the call. */
bool call_add_parts(struct batch *batch, struct call *call, size_t count);
/* Makes the error the call's reply, and drops whatever work it had. */
void call_fail(struct batch *batch, struct call *call, const struct error *error);
/* The reply of a call that is JSON, without the newline. */
void call_encode(struct batch *batch, const struct call *call, struct buffer *out);

static inline bool call_allowed(const struct call *call)
{
    return rl_steps_allowed(call->request.steps, call->request.count);
}
