#include "api/batch.h"

#include "api/fallback.h"
#include "base/log.h"
#include "json/write.h"

#include <assert.h>
#include <stdlib.h>

#define MAX_CALLS 128
#define MAX_SPARES 64
#define TIMESTAMP_TOLERANCE_US (60 * RL_SECOND)

struct batch *batch_open(struct api *api, size_t worker, struct loop *loop, int64_t now_us)
{
    struct api_worker *owner = &api->workers[worker];
    struct batch *batch = owner->spare_batches;
    if (batch) {
        owner->spare_batches = batch->next;
        owner->spare_count--;
    } else if (!(batch = calloc(1, sizeof(*batch)))) {
        return NULL;
    }
    batch->api = api;
    batch->worker = worker;
    batch->settings = api->settings;
    batch->moment = (struct moment){now_us, clock_skew_us(api->clock, now_us), UNSTAMPED,
                                    TIMESTAMP_TOLERANCE_US};
    batch->detail = DETAIL_STATE;
    batch->calls = batch->last_call = NULL;
    batch->call_count = 0;
    batch->takes_no_more = batch->holds_settings = false;
    batch->brought_limit = NULL;
    batch->named_policy = batch->own_policy = NULL;
    batch->phase = BATCH_OPEN;
    batch->next = NULL;
    batch->waker = (struct waker){loop, &batch->task};
    return batch;
}

static void destroy(struct batch *batch)
{
    arena_finish(&batch->arena);
    free(batch);
}

void batch_close(struct batch *batch)
{
    assert(batch->phase == BATCH_OPEN || batch->phase == BATCH_DONE);
    struct api_worker *owner = &batch->api->workers[batch->worker];
    if (batch->holds_settings)
        settings_release(batch->settings);
    if (owner->spare_count == MAX_SPARES) {
        destroy(batch);
        return;
    }
    arena_reset(&batch->arena);
    batch->next = owner->spare_batches;
    owner->spare_batches = batch;
    owner->spare_count++;
}

void batch_free_spares(struct api *api)
{
    for (size_t i = 0; api->workers && i < api->worker_count; i++) {
        for (struct batch *batch; (batch = api->workers[i].spare_batches);) {
            api->workers[i].spare_batches = batch->next;
            destroy(batch);
        }
    }
}

/* Within one turn no reload can come. */
void batch_hold_settings(struct batch *batch)
{
    if (!batch->holds_settings)
        settings_hold(batch->settings);
    batch->holds_settings = true;
}

/* Calls. */

/* Member by member, since most of a call is its request, which is set when it is made. */
static void clear_work(struct call *call)
{
    call->request.transaction.count = 0;
    call->items = NULL;
    call->start = NULL;
    call->job = NULL;
    call->is_all = call->shows_wait = call->must_persist = call->fails_with_items = false;
    call->is_degraded = false;
}

static struct call *create_call(struct batch *batch, struct call **link)
{
    struct call *call = arena_allocate(&batch->arena, sizeof(*call));
    if (!call)
        return NULL;
    call->next = NULL;
    call->error = NULL;
    call->frame = NULL;
    clear_work(call);
    return *link = call;
}

struct call *batch_add_call(struct batch *batch)
{
    struct call *call =
        create_call(batch, batch->last_call ? &batch->last_call->next : &batch->calls);
    if (call) {
        batch->last_call = call;
        batch->call_count++;
    }
    return call;
}

struct call *batch_add_item(struct batch *batch, struct call *call, struct call *last)
{
    return create_call(batch, last ? &last->next : &call->items);
}

bool batch_is_full(const struct batch *batch)
{
    return batch->takes_no_more || batch->call_count >= MAX_CALLS ||
           arena_has_spilled(&batch->arena);
}

void call_fail(struct batch *batch, struct call *call, const struct error *error)
{
    struct error *copy = arena_allocate(&batch->arena, sizeof(*copy));
    if (copy)
        *copy = *error;
    clear_work(call);
    call->error = copy ? copy : &error_no_memory;
    batch->api->counters->errors[call->error->code]++;
}

static void encode_text(struct batch *batch, const struct call *call, struct buffer *out)
{
    (void)batch;
    buffer_put_text(out, *(const struct text *)call->data);
}

bool call_reply_with(struct batch *batch, struct call *call, struct text text, struct error *error)
{
    call->data = arena_allocate(&batch->arena, sizeof(text));
    if (!call->data)
        return FAIL_NO_MEMORY(error);
    *(struct text *)call->data = text;
    call->encode = encode_text;
    return true;
}

void call_encode(struct batch *batch, const struct call *call, struct buffer *out)
{
    if (call->error)
        json_put_error(out, call->error);
    else
        call->encode(batch, call, out);
}

/* Running. */

static struct store_request *link_requests(struct batch *batch)
{
    struct store_request *first = NULL;
    struct store_request **end = &first;
    for (struct call *call = batch->calls; call; call = call->next) {
        if (call->request.transaction.count > 0) {
            *end = &call->request;
            end = &call->request.next;
        }
        for (struct call *item = call->items; item; item = item->next) {
            if (item->request.transaction.count > 0) {
                *end = &item->request;
                end = &item->request.next;
            }
        }
    }
    *end = NULL;
    return first;
}

static void prefetch_override(struct step *step)
{
    overrides_prefetch_entry(&step->policy->overrides, &step->key);
}

static void for_each_step(struct store_request *request, void (*visit)(struct step *))
{
    for (; request; request = request->next) {
        for (size_t i = 0; i < request->transaction.count; i++)
            visit(&request->transaction.steps[i]);
    }
}

/* Returns whether the store is done already. */
static bool submit(struct batch *batch)
{
    struct store_request *requests = link_requests(batch);
    batch->submission = (struct store_submission){.job.waker = batch->waker, .requests = requests};
    if (batch->settings->has_overrides) {
        for_each_step(requests, prefetch_override);
        for_each_step(requests, step_apply_override);
    }
    return !requests || batch->api->store->submit(batch->api->store, &batch->submission);
}

static void fail_with(struct batch *batch, struct call *call, enum error_code code,
                      const char *message)
{
    struct error error;
    error_set(&error, code, "%s", message);
    call_fail(batch, call, &error);
}

__attribute__((noinline)) static void report_failure(struct batch *batch, struct call *call)
{
    static const struct {
        enum error_code code;
        const char *message;
    } failures[] = {
        [FAILURE_OUT_OF_ORDER] = {ERROR_TIMESTAMP_OUT_OF_ORDER,
                                  "timestamp is more than 60 seconds before this bucket's last one "
                                  "(a request without a timestamp has the current Unix time)"},
        [FAILURE_BAD_LIMIT] =
            {ERROR_INVALID_REQUEST,
             "refill per period, as tokens per microsecond, does not fit 63 bits"},
        [FAILURE_ID_REUSED] = {ERROR_ID_REUSED, "this id was used for another operation or other "
                                                "tokens, or has been settled"},
        [FAILURE_TOO_MANY_RESIZES] =
            {ERROR_INVALID_REQUEST,
             "four resizes are in force or waiting to return; restore first"},
        [FAILURE_TABLE_FULL] = {ERROR_TABLE_FULL,
                                "buckets that are in use take up this policy's share of "
                                "max_memory_mb"},
        [FAILURE_NO_MEMORY] = {ERROR_OUT_OF_MEMORY, "out of memory"},
    };
    const struct store_request *request = &call->request;
    if (request->fault) {
        fail_with(batch, call, ERROR_STORE_UNAVAILABLE, request->fault);
        return;
    }
    enum error_code code = failures[request->failure].code;
    if (code == ERROR_TABLE_FULL && batch->api->counters->errors[code] == 0)
        log_line(LOG_WARNING, "new users are being refused: %s",
                 failures[request->failure].message);
    fail_with(batch, call, code, failures[request->failure].message);
}

static void count_decision(struct batch *batch, const struct step *step, bool allowed)
{
    const struct policy *own = &batch->api->unnamed[UNNAMED_OWN];
    struct tally *tally = step->policy->tally;
    if (step->outcome.allowed && !step->outcome.would_deny) {
        /* A part that another held back neither let anything through nor denied it. */
        if (allowed)
            tally_count_allowed(tally, batch->worker);
        return;
    }
    /* A user is one user, under however many limits of their own. */
    struct key key = tally != own->tally ? step->key
                                         : key_make(&batch->settings->seed, &own->name,
                                                    step->key.user, step->key.user_length);
    tally_count_denied(tally, batch->worker, step->outcome.would_deny, &key, batch->moment.now_us);
}

static void count_events(struct counters *counters, enum action action,
                         const struct outcome *outcome)
{
    if (outcome->started_block)
        count_one(counters, COUNT_BLOCKS);
    if (outcome->is_repeated)
        count_one(counters, COUNT_REPEATS);
    else if (action == ACTION_SETTLE && !outcome->was_held)
        count_one(counters, COUNT_LATE_SETTLES);
}

static void conclude(struct batch *batch, struct call *call, bool may_fall_back)
{
    const struct transaction *transaction = call_transaction(call);
    if (transaction->count == 0)
        return;
    if (call->request.fault || call->request.failure) {
        call->is_degraded =
            may_fall_back && fall_back(batch->api->store, &call->request, batch->moment);
        if (!call->is_degraded) {
            report_failure(batch, call);
            return;
        }
        count_one(batch->api->counters, COUNT_DEGRADED_ANSWERS);
    }
    bool allowed = transaction_allowed(transaction);
    for (size_t i = 0; i < transaction->count; i++) {
        const struct step *step = &transaction->steps[i];
        if (step->outcome.lag_us > 0 && transaction->moment.stamp_us != UNSTAMPED)
            count_one(batch->api->counters, COUNT_LATE_TIMESTAMPS);
        if (transaction->id_keys || !allowed)
            count_events(batch->api->counters, transaction->action, &step->outcome);
        if (transaction->action == ACTION_CHECK && !(step->outcome.is_repeated && allowed))
            count_decision(batch, step, allowed);
    }
}

__attribute__((flatten)) static void conclude_all(struct batch *batch)
{
    for (struct call *call = batch->calls; call; call = call->next) {
        conclude(batch, call, true);
        for (struct call *item = call->items; item; item = item->next) {
            conclude(batch, item, !call->fails_with_items);
            if (call->fails_with_items && item->error)
                call->error = item->error;
        }
    }
}

/* Returns whether there is nothing to wait for. */
static bool persist(struct batch *batch)
{
    const struct call *call = batch->calls;
    while (call && !call->must_persist)
        call = call->next;
    batch->persisting = (struct store_job){.waker = batch->waker};
    return !call || batch->api->store->persist(batch->api->store, &batch->persisting);
}

/* Each case ends the work that was waited for, and starts the next. */
void batch_run(struct batch *batch)
{
    struct call *last = batch->last_call;
    assert(last && batch->phase != BATCH_DONE);
    switch (batch->phase) {
    case BATCH_OPEN:
        batch->phase = BATCH_APPLYING;
        if (!submit(batch))
            return;
        /* fall through */
    case BATCH_APPLYING:
        conclude_all(batch);
        batch->phase = BATCH_WORKING;
        if (last->start && !last->start(batch, last))
            return;
        /* fall through */
    case BATCH_WORKING:
        if (last->job && last->job->fault)
            fail_with(batch, last,
                      batch->api->store->table ? ERROR_OVERLOADED : ERROR_STORE_UNAVAILABLE,
                      last->job->fault);
        batch->phase = BATCH_PERSISTING;
        if (!persist(batch))
            return;
        /* fall through */
    default:
        for (struct call *call = batch->calls; call && batch->persisting.fault; call = call->next) {
            if (call->must_persist)
                fail_with(batch, call, ERROR_NOT_SAVED, batch->persisting.fault);
        }
        batch->phase = BATCH_DONE;
    }
    if (batch->submission.requests)
        latency_record(&batch->api->workers[batch->worker].latency, batch->call_count,
                       clock_now_us(batch->api->clock) - batch->moment.now_us);
}
