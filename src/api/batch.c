#include "api/batch.h"

#include "api/metrics.h"
#include "base/json_write.h"
#include "base/log.h"

#include <stdlib.h>

#define MAX_CALLS 256
#define MAX_SPARES 64
#define TIMESTAMP_TOLERANCE_US (60 * RL_SECOND)

struct batch *batch_open(struct api *api, size_t worker, struct waker waker, int64_t now_us)
{
    struct api_worker *owner = &api->workers[worker];
    struct batch *batch = owner->spare_batches;
    if (batch) {
        owner->spare_batches = batch->next_spare;
        owner->spare_count--;
    } else if (!(batch = calloc(1, sizeof(*batch)))) {
        return NULL;
    }
    *batch = (struct batch){
        .api = api,
        .worker = worker,
        .settings = api->settings,
        .waker = waker,
        .arena = batch->arena,
        .time = {now_us, clock_skew_us(api->clock, now_us), RL_UNSTAMPED, TIMESTAMP_TOLERANCE_US},
        .submission.job.waker = waker,
        .next_request = &batch->submission.requests,
        .persisting.waker = waker,
    };
    return batch;
}

static void destroy(struct batch *batch)
{
    arena_finish(&batch->arena);
    free(batch);
}

void batch_close(struct batch *batch)
{
    struct api_worker *owner = &batch->api->workers[batch->worker];
    if (batch->holds_settings)
        settings_release(batch->settings);
    if (owner->spare_count == MAX_SPARES) {
        destroy(batch);
        return;
    }
    arena_reset(&batch->arena);
    batch->next_spare = owner->spare_batches;
    owner->spare_batches = batch;
    owner->spare_count++;
}

void batch_free_spares(struct api_worker *worker)
{
    for (struct batch *next; worker->spare_batches; worker->spare_batches = next) {
        next = worker->spare_batches->next_spare;
        destroy(worker->spare_batches);
    }
}

struct call *batch_add(struct batch *batch)
{
    struct call *call = arena_zeroed(&batch->arena, sizeof(*call));
    if (!call)
        return NULL;
    *(batch->last_call ? &batch->last_call->next : &batch->calls) = call;
    batch->last_call = call;
    batch->call_count++;
    return call;
}

bool batch_is_full(const struct batch *batch)
{
    return batch->closed || batch->call_count == MAX_CALLS || arena_has_spilled(&batch->arena);
}

struct rl_step *call_add_steps(struct batch *batch, struct call *call, size_t count)
{
    struct store_request *request = &call->request;
    request->steps = arena_allocate(&batch->arena, count * sizeof(*request->steps));
    request->count = count;
    request->time = batch->time;
    return request->steps;
}

bool call_add_parts(struct batch *batch, struct call *call, size_t count)
{
    call->items = arena_zeroed(&batch->arena, count * sizeof(*call->items));
    call->item_count = count;
    call->fails_with_items = true;
    return call->items != NULL;
}

void call_fail(struct batch *batch, struct call *call, const struct error *error)
{
    struct error *copy = arena_allocate(&batch->arena, sizeof(*copy));
    if (copy)
        *copy = *error;
    *call = (struct call){
        .next = call->next,
        .error = copy ? copy : &error_no_memory,
        .frame = call->frame,
    };
    batch->api->counters->errors[call->error->code]++;
}

void call_encode(struct batch *batch, const struct call *call, struct buffer *out)
{
    if (call->error)
        json_put_error(out, call->error);
    else
        call->encode(batch, call, out);
}

static void for_each_request(struct batch *batch, void (*visit)(struct batch *, struct call *))
{
    for (struct call *call = batch->calls; call; call = call->next) {
        if (call->request.count > 0)
            visit(batch, call);
        for (size_t i = 0; i < call->item_count; i++) {
            if (call->items[i].request.count > 0)
                visit(batch, &call->items[i]);
            if (call->fails_with_items && call->items[i].error)
                call->error = call->items[i].error;
        }
    }
}

static void enlist(struct batch *batch, struct call *call)
{
    *batch->next_request = &call->request;
    batch->next_request = &call->request.next;
}

static void apply_overrides(void *settings, struct store_request *request)
{
    for (size_t i = 0; i < request->count; i++)
        settings_override(settings, &request->steps[i]);
}

static void describe_failure(const struct store_request *request, struct error *error)
{
    if (request->fault)
        error_set(error, ERROR_STORE_UNAVAILABLE, "%s", request->fault);
    else if (request->status == RL_OUT_OF_ORDER)
        error_set(error, ERROR_TIMESTAMP_OUT_OF_ORDER,
                  "timestamp is more than 60 seconds before this bucket's last one (a request "
                  "without a timestamp has the current Unix time)");
    else if (request->status == RL_TABLE_FULL)
        error_set(error, ERROR_TABLE_FULL, "max_memory_mb is used up by buckets that are in use");
    else if (request->status == RL_NO_MEMORY)
        *error = error_no_memory;
    else
        error_set(error, ERROR_INVALID_REQUEST, "%s", rl_status_text(request->status));
}

static void settle(struct batch *batch, struct call *call)
{
    const struct store_request *request = &call->request;
    if (request->fault || request->status != RL_OK) {
        struct error error;
        describe_failure(request, &error);
        if (error.code == ERROR_TABLE_FULL && batch->api->counters->errors[error.code] == 0)
            log_line(LOG_WARNING, "new users are being refused: %s", error.message);
        call_fail(batch, call, &error);
        return;
    }
    bool allowed = call_allowed(call);
    for (const struct rl_step *step = request->steps; step < request->steps + request->count;
         step++) {
        if (step->lag_us > 0 && request->time.stamp_us != RL_UNSTAMPED)
            count_one(batch->api->counters, COUNT_LATE_TIMESTAMPS);
        if (call->is_decision)
            tally_record(policy_of(step)->tally, batch->worker, step, allowed, batch->time.now_us);
    }
}

static void fail_with_fault(struct batch *batch, struct call *call, enum error_code code,
                            const char *fault)
{
    struct error error;
    error_set(&error, code, "%s", fault);
    call_fail(batch, call, &error);
}

static bool must_persist(const struct batch *batch)
{
    const struct call *call = batch->calls;
    while (call && !call->must_persist)
        call = call->next;
    return call != NULL;
}

/* Each case ends the work that was waited for, and starts the next. */
static bool advance(struct batch *batch)
{
    struct store *store = batch->api->store;
    struct call *last = batch->last_call;
    switch (batch->phase) {
    case BATCH_OPEN:
        for_each_request(batch, enlist);
        if (batch->settings->has_overrides)
            store_visit_prefetched(batch->settings->overrides, batch->submission.requests,
                                   apply_overrides, batch->settings);
        batch->phase = BATCH_APPLYING;
        if (batch->submission.requests && !store->submit(store, &batch->submission))
            return false;
        /* fall through */
    case BATCH_APPLYING:
        for_each_request(batch, settle);
        batch->phase = BATCH_WORKING;
        if (last->start && !last->start(batch, last))
            return false;
        /* fall through */
    case BATCH_WORKING:
        if (last->job && last->job->fault)
            fail_with_fault(batch, last,
                            store->is_local ? ERROR_OVERLOADED : ERROR_STORE_UNAVAILABLE,
                            last->job->fault);
        batch->phase = BATCH_PERSISTING;
        if (must_persist(batch) && !store->persist(store, &batch->persisting))
            return false;
        /* fall through */
    case BATCH_PERSISTING:
        for (struct call *call = batch->calls; call && batch->persisting.fault; call = call->next) {
            if (call->must_persist)
                fail_with_fault(batch, call, ERROR_NOT_SAVED, batch->persisting.fault);
        }
    }
    return true;
}

bool batch_run(struct batch *batch)
{
    if (batch->call_count == 0)
        return true;
    if (advance(batch)) {
        if (batch->submission.requests)
            metrics_record_latency(&batch->api->workers[batch->worker], batch->call_count,
                                   clock_now_us(batch->api->clock) - batch->time.now_us);
        return true;
    }
    /* Within one turn no reload can come, so only a batch that waits needs a hold. */
    if (!batch->holds_settings)
        settings_hold(batch->settings);
    batch->holds_settings = true;
    return false;
}
