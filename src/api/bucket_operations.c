#include "api/bucket_operations.h"

#include "policy/limits.h"
#include "json/values.h"

#define BESIDE_ALL (TAKES(TIMESTAMP) | TAKES(ID) | TAKES(TTL) | TAKES(FOR))

__attribute__((noinline)) static const struct policy *
decode_own_limit(struct batch *batch, const struct fields *fields, struct error *error)
{
    struct limit limit;
    if (fields->of[FIELD_RESET_DAY]) {
        error_set(error, ERROR_INVALID_REQUEST,
                  "reset_day needs a policy: a request's own limit is a bucket");
        return NULL;
    }
    if (!limit_read(limit_members_of(fields), &limit, error))
        return NULL;
    return batch_own_policy(batch, &limit, error);
}

static const struct policy *decode_policy(struct batch *batch, const cJSON *name,
                                          struct error *error)
{
    const struct policy *last = batch->named_policy;
    if (!name || !last || !json_is(name, cJSON_String) ||
        !text_equal(json_text(name), (struct text){last->name.text, last->name.length}))
        batch->named_policy = settings_policy(batch->settings, name, error);
    return batch->named_policy;
}

__attribute__((noinline)) static bool decode_terms(struct batch *batch, const struct fields *fields,
                                                   enum action action, struct request_item *item,
                                                   struct error *error)
{
    struct limit_members members = limit_members_of(fields);
    struct limit_patch *terms = arena_allocate(&batch->arena, sizeof(*terms));
    if (!terms)
        return FAIL_NO_MEMORY(error);
    item->terms = terms;
    item->terms_kind = item->policy->limit.kind;
    if (item->policy->members) {
        if (action != ACTION_RESIZE && (fields->given & TAKES_OWN_LIMIT))
            return FAIL(error, "%s cannot be given for a group, which takes only reset_day",
                        fields_first_name(fields->given & TAKES_OWN_LIMIT));
        item->terms_kind = limit_kind_of(members);
    }
    return limit_read_patch(members, item->terms_kind, terms, error);
}

static bool decode_item(struct batch *batch, const struct fields *fields, enum action action,
                        struct request_item *item, struct error *error)
{
    const cJSON *tokens = fields->of[FIELD_TOKENS];
    const cJSON *plan = fields->of[FIELD_PLAN];
    item->tokens = action == ACTION_SETTLE ? AS_ESTIMATED : 1;
    item->limit = NULL;
    item->plan.length = 0;
    item->terms = NULL;
    if (!fields_user(fields, &batch->arena, &item->user, error))
        return false;
    if (action == ACTION_RESIZE && !fields->of[FIELD_CAPACITY])
        return FAIL(error, "capacity is missing: it is this user's new capacity");

    /* The limit that a resize brings is the new one, and does not stand for a policy. */
    bool is_own =
        (fields->given & TAKES_OWN_LIMIT) && !fields->of[FIELD_POLICY] && action != ACTION_RESIZE;
    item->policy = is_own ? decode_own_limit(batch, fields, error)
                          : decode_policy(batch, fields->of[FIELD_POLICY], error);
    if (!item->policy)
        return false;
    if (!is_own && (fields->given & TAKES_TERMS) &&
        !decode_terms(batch, fields, action, item, error))
        return false;
    if (plan && !read_string(plan, "plan", &item->plan, error))
        return false;
    return !tokens || read_whole(tokens, "tokens", 0, RL_MAX_TOKENS, &item->tokens, error);
}

static bool decode_item_of_all(struct batch *batch, struct json_cursor *cursor, enum action action,
                               uint32_t takes, struct request_item *item, struct error *error)
{
    struct fields fields;
    if (!fields_read(&fields, cursor, &batch->arena, error) ||
        !fields_check(&fields, action_names[action], takes & ~TAKES(ALL), error))
        return false;
    if (fields.of[FIELD_MAX_WAIT])
        return FAIL(error, "max_wait cannot be used with all");
    if (fields.given & BESIDE_ALL)
        return FAIL(error, "%s goes beside all, since it is the same for every item",
                    fields_first_name(fields.given & BESIDE_ALL));
    return decode_item(batch, &fields, action, item, error);
}

static bool decode_id(const struct fields *fields, struct request *request, struct error *error)
{
    const cJSON *id = fields->of[FIELD_ID];
    const cJSON *ttl = fields->of[FIELD_TTL];
    if (!id)
        return FAIL(error, "ttl needs an id: it is how long that is remembered");
    request->id = json_text(id);
    if (!json_is(id, cJSON_String | cJSON_Raw) || request->id.length < 1 ||
        request->id.length > MAX_ID_BYTES)
        return FAIL(error, "id must be a string of 1 to 128 bytes");
    if (ttl && !read_period(ttl, "ttl", &request->lasts_us, error))
        return false;
    return request->lasts_us <= DAY_US || FAIL(error, "ttl must be at most a day");
}

/* Adds what is the same for all its buckets. */
__attribute__((noinline)) static bool ask_with_conditions(struct batch *batch, struct call *call,
                                                          const struct fields *fields,
                                                          struct request request,
                                                          struct error *error)
{
    const cJSON *timestamp = fields->of[FIELD_TIMESTAMP];
    const cJSON *max_wait = fields->of[FIELD_MAX_WAIT];
    const cJSON *duration = fields->of[FIELD_FOR];
    request.is_stamped = timestamp != NULL;
    request.may_wait = max_wait != NULL;
    if (timestamp && !read_timestamp(timestamp, &request.stamp_us, error))
        return false;
    if (max_wait && !read_max_wait(max_wait, &request.max_wait_us, error))
        return false;
    if (duration && !read_period(duration, "for", &request.lasts_us, error))
        return false;
    if ((fields->given & (TAKES(ID) | TAKES(TTL))) && !decode_id(fields, &request, error))
        return false;
    return call_ask(batch, call, &request, error);
}

__attribute__((noinline)) static bool decode_all(struct batch *batch, struct call *call,
                                                 const struct fields *fields, enum action action,
                                                 uint32_t takes, struct error *error)
{
    struct request_item items[MAX_STEPS];
    uint32_t misplaced = fields->given & ~(BESIDE_ALL | TAKES(ALL) | TAKES(OP));
    if (fields->of[FIELD_MAX_WAIT])
        return FAIL(error, "max_wait cannot be used with all");
    if (misplaced)
        return FAIL(error, "%s cannot be used with all: it goes in each item",
                    fields_first_name(misplaced));
    const cJSON *all = fields->of[FIELD_ALL];
    struct json_cursor cursor = json_cursor_at(json_text(all));
    size_t count = 0;
    bool is_valid = json_is(all, JSON_UNREAD_ARRAY) && json_enter(&cursor, '[');
    for (; is_valid && json_has_item(&cursor, count, ']', error); count++) {
        is_valid = count < MAX_STEPS;
        if (is_valid && !decode_item_of_all(batch, &cursor, action, takes, &items[count], error))
            return FAIL_IN(error, "all[%zu]: ", count);
    }
    if (!is_valid || count == 0)
        return FAIL(error, "all must be an array of 1 to 16 items");
    call->is_all = true;
    return ask_with_conditions(batch, call, fields, (struct request){action, items, count}, error);
}

/* Flattened, so that a plain request pays nothing for all that it leaves out. */
__attribute__((flatten)) bool decode_bucket_operation(struct batch *batch, struct call *call,
                                                      const struct fields *fields,
                                                      enum action action, uint32_t takes,
                                                      struct error *error)
{
    if (fields->of[FIELD_ALL])
        return decode_all(batch, call, fields, action, takes, error);
    struct request_item item;
    struct request request = {action, &item, 1};
    if (!decode_item(batch, fields, action, &item, error))
        return false;
    if (fields->given & (BESIDE_ALL | TAKES(MAX_WAIT)))
        return ask_with_conditions(batch, call, fields, request, error);
    return call_ask(batch, call, &request, error);
}
