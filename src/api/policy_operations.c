#include "api/policy_operations.h"

#include "api/replies.h"
#include "api/request.h"
#include "policy/limits.h"
#include "json/values.h"
#include "json/write.h"

/* A configured policy, or one of the unnamed ones. */
static const struct policy *any_policy(const struct batch *batch, const cJSON *name,
                                       struct error *error)
{
    for (size_t i = 0; name && json_is(name, cJSON_String | cJSON_Raw) && i < UNNAMED_COUNT; i++) {
        if (text_is(json_text(name), batch->api->unnamed[i].name.text))
            return &batch->api->unnamed[i];
    }
    const struct policy *policy = settings_policy(batch->settings, name, error);
    if (!policy || !policy->members)
        return policy;
    error_set(error, ERROR_INVALID_REQUEST,
              "%s is a group, which has no buckets: name a member, such as %s", policy->name.text,
              policy->members->policy->name.text);
    return NULL;
}

/* reset and prune. */

/* A pass over the store's buckets, with what its visitor needs. */
struct pass {
    struct store_scan scan;
    struct sweep sweep;
    int64_t stamp_us;
};

static bool start_pass(struct batch *batch, struct call *call)
{
    struct pass *pass = call->data;
    return batch->api->store->scan(batch->api->store, &pass->scan);
}

static void encode_forgotten(struct batch *batch, const struct call *call, struct buffer *out)
{
    (void)batch;
    const struct pass *pass = call->data;
    buffer_printf(out, "{\"removed\":%zu}", pass->scan.forgotten);
}

static bool decode_pass(struct batch *batch, struct call *call, const struct fields *fields,
                        record_visitor *visitor, struct error *error)
{
    const cJSON *timestamp = fields->of[FIELD_TIMESTAMP];
    const struct policy *policy = NULL;
    int64_t stamp_us = UNSTAMPED;
    if (fields->of[FIELD_POLICY] && !(policy = any_policy(batch, fields->of[FIELD_POLICY], error)))
        return false;
    if (timestamp && !(read_timestamp(timestamp, &stamp_us, error) &&
                       batch_check_timestamp(batch, stamp_us, error)))
        return false;
    struct pass *pass = arena_allocate(&batch->arena, sizeof(*pass));
    if (!pass)
        return FAIL_NO_MEMORY(error);

    *pass = (struct pass){
        .scan = {{batch->waker}, policy ? policy->name.text : NULL, visitor, pass, &pass->sweep},
        /* Asked for by hand, a sweep does not wait the minute. It still waits the hour, since
         * without a timestamp it cannot know that a caller-stamped bucket is full. */
        .sweep = {batch->moment.now_us, {0, FULL_GRACE.stamped_us}, batch->moment.skew_us},
        .stamp_us = stamp_us,
    };
    call->data = pass;
    call->job = &pass->scan.job;
    call->start = start_pass;
    call->encode = encode_forgotten;
    batch->takes_no_more = true;
    return true;
}

/* Ids stay, so that a call that is sent again is still known for a repeat. */
static bool visit_to_reset(void *context, const struct key *key, const struct record *record)
{
    (void)context, (void)key;
    return !(record->flags & RECORD_IS_ID);
}

bool decode_reset(struct batch *batch, struct call *call, const struct fields *fields,
                  struct error *error)
{
    if (!fields->of[FIELD_POLICY])
        return FAIL(error, "policy is missing: it names the policy whose buckets to forget");
    return decode_pass(batch, call, fields, visit_to_reset, error);
}

static bool visit_to_prune(void *context, const struct key *key, const struct record *record)
{
    struct pass *pass = context;
    if (pass->stamp_us == UNSTAMPED)
        return visit_to_sweep(&pass->sweep, key, record);
    /* An id stays, since a retry may bring a timestamp that is a little older. */
    return (record->flags & (RECORD_STAMPED | RECORD_IS_ID)) == RECORD_STAMPED &&
           record_has_expired_at(record, pass->stamp_us);
}

bool decode_prune(struct batch *batch, struct call *call, const struct fields *fields,
                  struct error *error)
{
    return decode_pass(batch, call, fields, visit_to_prune, error);
}

/* policies. */

static void put_limit(struct buffer *out, const struct limit *limit)
{
    buffer_put(out, "\"capacity\":");
    buffer_put_integer(out, limit->capacity);
    limit_put_members(out, limit);
}

static void put_policy(struct buffer *out, const struct policy *policy, struct table *table)
{
    const struct rules *rules = &policy->rules;
    put_limit(out, &policy->limit);
    for (size_t i = 0; i < rules->block_count; i++) {
        buffer_put(out, i ? "," : ",\"block\":[");
        buffer_put_seconds(out, rules->blocks_us[i]);
        buffer_put(out, i + 1 < rules->block_count ? "" : "]");
    }
    for (size_t i = 0; i < rules->plan_count; i++) {
        buffer_printf(out, "%s\"%s\":{", i ? "," : ",\"plans\":{", rules->plans[i].name.text);
        put_limit(out, &rules->plans[i].limit);
        buffer_put(out, i + 1 < rules->plan_count ? "}" : "}}");
    }
    if (table)
        buffer_printf(out, ",\"buckets\":%zu", table_buckets_of(table, policy->name.text));
    if (policy->on_failure != ON_FAILURE_ERROR)
        buffer_printf(out, ",\"on_failure\":\"%s\"", on_failure_names[policy->on_failure]);
    if (policy->shadow)
        buffer_put(out, ",\"shadow\":true");
}

/* As in the configuration. */
static void put_group(struct buffer *out, const struct policy *group)
{
    for (size_t i = 0; i < group->member_count; i++) {
        const struct group_member *member = &group->members[i];
        buffer_put(out, i ? "," : "\"all\":[");
        if (member->tokens == AS_REQUESTED)
            buffer_printf(out, "\"%s\"", member->policy->name.text);
        else
            buffer_printf(out, "{\"policy\":\"%s\",\"tokens\":%lld}", member->policy->name.text,
                          (long long)member->tokens);
    }
    buffer_put(out, "]");
}

static void encode_policies(struct batch *batch, const struct call *call, struct buffer *out)
{
    (void)call;
    struct table *table = batch->api->store->table;
    buffer_put(out, "{\"policies\":{");
    for (size_t i = 0; i < batch->settings->policy_count; i++) {
        const struct policy *policy = &batch->settings->policies[i];
        buffer_printf(out, "%s\"%s\":{", i ? "," : "", policy->name.text);
        if (policy->members)
            put_group(out, policy);
        else
            put_policy(out, policy, table);
        buffer_put(out, "}");
    }
    for (size_t i = 0; table && i < UNNAMED_COUNT; i++) {
        const char *name = batch->api->unnamed[i].name.text;
        buffer_printf(out, "%s\"%s\":%zu", i ? "," : "},\"unnamed\":{", name,
                      table_buckets_of(table, name));
    }
    buffer_put(out, "}}");
}

bool decode_policies(struct batch *batch, struct call *call, const struct fields *fields,
                     struct error *error)
{
    (void)fields, (void)error;
    call->encode = encode_policies;
    batch->takes_no_more = true;
    return true;
}

/* explain. */

static void encode_explain(struct batch *batch, const struct call *call, struct buffer *out)
{
    static const char *const sources[] = {"policy", "plan", "request", "override", "resize"};
    (void)batch;
    const struct key *key = &call_transaction(call->items)->steps->key;
    const char *separator = "";
    buffer_put(out, "{\"user\":");
    json_put_string(out, (struct text){key->user, key->user_length});
    buffer_put(out, ",\"policies\":{");
    for (const struct call *item = call->items; item; item = item->next) {
        const struct step *step = call_transaction(item)->steps;
        if (!step->outcome.was_known && !step->override)
            continue;
        buffer_printf(out, "%s\"%s\":{", separator, step->policy->name.text);
        put_peek(out, &step->outcome, sources[step->outcome.source]);
        if (step->outcome.plan)
            buffer_printf(out, ",\"plan\":\"%s\"", step->outcome.plan->name.text);
        buffer_put(out, step->policy->shadow ? ",\"shadow\":true}" : "}");
        separator = ",";
    }
    buffer_put(out, "}}");
}

bool decode_explain(struct batch *batch, struct call *call, const struct fields *fields,
                    struct error *error)
{
    struct request_item bucket = {0};
    if (!fields_user(fields, &batch->arena, &bucket.user, error))
        return false;
    struct call *item = NULL;
    for (size_t i = 0; i < batch->settings->policy_count; i++) {
        bucket.policy = &batch->settings->policies[i];
        if (bucket.policy->members)
            continue;
        item = batch_add_item(batch, call, item);
        if (!item)
            return FAIL_NO_MEMORY(error);
        if (!call_ask(batch, item, &(struct request){ACTION_PEEK, &bucket, 1}, error))
            return false;
    }
    call->encode = encode_explain;
    call->fails_with_items = batch->takes_no_more = true;
    return true;
}

/* top. */

static void encode_top(struct batch *batch, const struct call *call, struct buffer *out)
{
    const struct policy *policy = call->data;
    buffer_printf(out, "{\"policy\":\"%s\",\"window\":%d,\"users\":", policy->name.text,
                  TOP_MINUTES * 60);
    top_put_leaders(policy->tally->top, batch->moment.now_us, out);
    buffer_put(out, "}");
}

bool decode_top(struct batch *batch, struct call *call, const struct fields *fields,
                struct error *error)
{
    call->data = (void *)any_policy(batch, fields->of[FIELD_POLICY], error);
    call->encode = encode_top;
    batch->takes_no_more = true;
    return call->data != NULL;
}
