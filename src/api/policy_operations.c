#include "api/policy_operations.h"

#include "api/replies.h"
#include "base/json_write.h"

/* A pass over the store's buckets, with what its visitor needs. */
struct pass {
    struct store_scan scan;
    const struct settings *settings;
    struct rl_sweep sweep;
    int64_t stamp_us;
    size_t buckets[]; /* by policy */
};

static bool start_pass(struct batch *batch, struct call *call)
{
    struct pass *pass = call->data;
    return batch->api->store->scan(batch->api->store, &pass->scan);
}

static struct pass *add_pass(struct batch *batch, struct call *call, rl_visitor *visitor)
{
    size_t counts_size = batch->settings->policy_count * sizeof(size_t);
    struct pass *pass = arena_zeroed(&batch->arena, sizeof(*pass) + counts_size);
    if (!pass)
        return NULL;
    pass->scan =
        (struct store_scan){.job.waker = batch->waker, .visitor = visitor, .context = pass};
    pass->settings = batch->settings;
    call->data = pass;
    call->job = &pass->scan.job;
    call->start = start_pass;
    batch->closed = true;
    return pass;
}

static void encode_forgotten(struct batch *batch, const struct call *call, struct buffer *out)
{
    (void)batch;
    const struct pass *pass = call->data;
    buffer_printf(out, "{\"removed\":%zu}", pass->scan.forgotten);
}

static bool add_clearing_pass(struct batch *batch, struct call *call, const struct fields *fields,
                              rl_visitor *visitor, struct error *error)
{
    const struct policy *policy = NULL;
    if (fields->of[FIELD_POLICY] && !(policy = fields_policy(fields, batch->settings, error)))
        return false;
    struct pass *pass = add_pass(batch, call, visitor);
    if (!pass)
        return FAIL_NO_MEMORY(error);
    pass->scan.space = policy ? &policy->space : NULL;
    /* Asked for by hand, a sweep does not wait the minute. It still waits the hour, since without
     * a timestamp it cannot know that a caller-stamped bucket is full. */
    pass->sweep = (struct rl_sweep){batch->time.now_us, {0, RL_FULL_GRACE.stamped_us}};
    pass->stamp_us = RL_UNSTAMPED;
    call->encode = encode_forgotten;
    call->must_persist = true;
    return decode_timestamp(batch, fields, &pass->stamp_us, error);
}

bool decode_reset(struct batch *batch, struct call *call, const struct fields *fields,
                  struct error *error)
{
    if (!fields->of[FIELD_POLICY])
        return FAIL(error, "policy is missing: it names the policy whose buckets to forget");
    return add_clearing_pass(batch, call, fields, rl_forget_visitor, error);
}

static bool is_prunable(void *context, const struct rl_key *key, const struct rl_bucket *bucket)
{
    struct pass *pass = context;
    if (pass->stamp_us == RL_UNSTAMPED)
        return rl_sweep_visitor(&pass->sweep, key, bucket);
    return bucket->flags == RL_STAMPED && rl_bucket_is_full_at(bucket, pass->stamp_us);
}

bool decode_prune(struct batch *batch, struct call *call, const struct fields *fields,
                  struct error *error)
{
    return add_clearing_pass(batch, call, fields, is_prunable, error);
}

static bool count_bucket(void *context, const struct rl_key *key, const struct rl_bucket *bucket)
{
    (void)bucket;
    struct pass *pass = context;
    const struct policy *policy = settings_find_policy(pass->settings, key->space->name);
    if (policy)
        pass->buckets[policy - pass->settings->policies]++;
    return false;
}

static void encode_policies(struct batch *batch, const struct call *call, struct buffer *out)
{
    const struct pass *pass = call->data;
    buffer_put(out, "{\"policies\":{");
    for (size_t i = 0; i < batch->settings->policy_count; i++) {
        const struct policy *policy = &batch->settings->policies[i];
        buffer_printf(out, "%s\"%s\":{\"capacity\":", i ? "," : "", policy->space.name);
        buffer_put_integer(out, policy->limit.capacity);
        put_rate(out, &policy->limit);
        if (pass)
            buffer_printf(out, ",\"buckets\":%zu", pass->buckets[i]);
        buffer_put(out, policy->shadow ? ",\"shadow\":true}" : "}");
    }
    buffer_put(out, "}}");
}

bool decode_policies(struct batch *batch, struct call *call, const struct fields *fields,
                     struct error *error)
{
    (void)fields;
    call->encode = encode_policies;
    batch->closed = true;
    return !batch->api->store->is_local || add_pass(batch, call, count_bucket) ||
           FAIL_NO_MEMORY(error);
}

static void put_explanation(struct buffer *out, const struct rl_step *step)
{
    const struct policy *policy = policy_of(step);
    const char *source = step->limit == &policy->limit ? "policy" : "override";
    buffer_printf(out, "\"%s\":{", policy->space.name);
    put_meter(out, step);
    put_rate(out, &step->bucket.limit);
    buffer_printf(out, ",\"source\":\"%s\",\"known\":%s%s}",
                  step->bucket.flags & RL_RESIZED ? "resize" : source,
                  step->known ? "true" : "false", policy->shadow ? ",\"shadow\":true" : "");
}

static void encode_explain(struct batch *batch, const struct call *call, struct buffer *out)
{
    (void)batch;
    const struct rl_key *key = &call->items->request.steps->key;
    const char *separator = "";
    buffer_put(out, "{\"user\":");
    json_put_string(out, (struct text){key->user, key->user_length});
    buffer_put(out, ",\"policies\":{");
    for (size_t i = 0; i < call->item_count; i++) {
        const struct rl_step *step = call->items[i].request.steps;
        if (step->known || step->limit != &policy_of(step)->limit) {
            buffer_put(out, separator);
            put_explanation(out, step);
            separator = ",";
        }
    }
    buffer_put(out, "}}");
}

bool decode_explain(struct batch *batch, struct call *call, const struct fields *fields,
                    struct error *error)
{
    struct text user;
    if (!decode_user(batch, fields, &user, error))
        return false;
    if (!call_add_parts(batch, call, batch->settings->policy_count))
        return FAIL_NO_MEMORY(error);
    for (size_t i = 0; i < call->item_count; i++) {
        struct rl_step *step = call_add_steps(batch, &call->items[i], 1);
        if (!step)
            return FAIL_NO_MEMORY(error);
        settings_aim(batch->settings, &batch->settings->policies[i], user, step);
        step->action = RL_PEEK;
    }
    call->encode = encode_explain;
    batch->closed = true;
    return true;
}

static void encode_top(struct batch *batch, const struct call *call, struct buffer *out)
{
    const struct policy *policy = call->data;
    buffer_printf(out, "{\"policy\":\"%s\",\"window\":%d,\"users\":", policy->space.name,
                  TOP_MINUTES * 60);
    top_put_leaders(policy->tally->top, batch->time.now_us, out);
    buffer_put(out, "}");
}

bool decode_top(struct batch *batch, struct call *call, const struct fields *fields,
                struct error *error)
{
    call->data = (void *)fields_policy(fields, batch->settings, error);
    call->encode = encode_top;
    batch->closed = true;
    return call->data != NULL;
}
