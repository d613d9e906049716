#include "api/operations.h"

#include "api/bucket_operations.h"
#include "api/policy_operations.h"
#include "api/replies.h"
#include "replay/replay.h"

#define MAX_ARRAY_ITEMS 1000
#define TAKES_BUCKET (TAKES(USER) | TAKES(POLICY) | TAKES(PLAN) | TAKES_TERMS | TAKES(TIMESTAMP))
#define TAKES_BUCKETS (TAKES_BUCKET | TAKES(ALL))
#define TAKES_AMOUNTS (TAKES_BUCKETS | TAKES(TOKENS) | TAKES(ID) | TAKES(TTL))

const struct operation operations[] = {
    {"check", ROLE_CLIENT, TAKES_AMOUNTS | TAKES(MAX_WAIT), ACTION_CHECK},
    {"replay", ROLE_CLIENT, REPLAY_FIELDS},
    {"settle", ROLE_CLIENT, TAKES_AMOUNTS, ACTION_SETTLE},
    {"add", ROLE_CLIENT, TAKES_BUCKET | TAKES(TOKENS), ACTION_ADD},
    {"peek", ROLE_CLIENT, TAKES_BUCKETS, ACTION_PEEK, .answers_get = true},
    {"refund", ROLE_CLIENT, TAKES_AMOUNTS, ACTION_REFUND},
    {"charge", ROLE_CLIENT, TAKES_AMOUNTS, ACTION_CHARGE},
    {"resize", ROLE_ADMIN, (TAKES_BUCKETS & ~TAKES(RESET_DAY)) | TAKES(FOR), ACTION_RESIZE},
    {"restore", ROLE_ADMIN, TAKES_BUCKETS, ACTION_RESTORE},
    {"remove", ROLE_ADMIN, TAKES_BUCKETS, ACTION_REMOVE},
    {"reset", ROLE_ADMIN, TAKES(POLICY), .decode = decode_reset},
    {"prune", ROLE_ADMIN, TAKES(POLICY) | TAKES(TIMESTAMP), .decode = decode_prune},
    {"policies", ROLE_CLIENT, 0, .decode = decode_policies, .answers_get = true},
    {"explain", ROLE_ADMIN, TAKES(USER), .decode = decode_explain, .answers_get = true},
    {"top", ROLE_ADMIN, TAKES(POLICY), .decode = decode_top, .answers_get = true},
};

const size_t operation_count = LENGTH_OF(operations);

const struct operation *operation_named(struct text name)
{
    for (size_t i = 0; i < operation_count; i++) {
        if (text_is(name, operations[i].name))
            return &operations[i];
    }
    return NULL;
}

bool operation_decode(const struct operation *operation, struct batch *batch, struct call *call,
                      const struct fields *fields, struct error *error)
{
    if (!fields_check(fields, operation->name, operation->fields, error))
        return false;
    call->must_persist = operation->role == ROLE_ADMIN && !operation->answers_get;
    if (operation->decode)
        return operation->decode(batch, call, fields, error);
    call->encode = encode_outcomes;
    return decode_bucket_operation(batch, call, fields, operation->action, operation->fields,
                                   error);
}

static void encode_array(struct batch *batch, const struct call *call, struct buffer *out)
{
    buffer_put(out, "[");
    for (const struct call *item = call->items; item; item = item->next) {
        call_encode(batch, item, out);
        if (item->next)
            buffer_put(out, ",");
    }
    buffer_put(out, "]");
}

static bool decode_array(struct batch *batch, struct call *call, struct json_cursor *cursor,
                         struct error *error)
{
    call->encode = encode_array;
    struct call *item = NULL;
    for (size_t i = 0; json_has_item(cursor, i, ']', error); i++) {
        struct fields fields;
        if (i == MAX_ARRAY_ITEMS)
            return FAIL_AS(error, ERROR_TOO_LARGE, "an array takes up to 1,000 checks");
        if (!fields_read(&fields, cursor, &batch->arena, error))
            return false;
        item = batch_add_item(batch, call, item);
        if (!item)
            return FAIL_NO_MEMORY(error);
        if (!operation_decode(OPERATION_CHECK, batch, item, &fields, error))
            call_fail(batch, item, error);
    }
    return !cursor->failed;
}

bool operation_decode_json(const struct operation *operation, struct batch *batch,
                           struct call *call, struct text text, struct error *error)
{
    struct json_cursor cursor = json_cursor_at(text);
    if (operation == OPERATION_CHECK && json_enter(&cursor, '['))
        return decode_array(batch, call, &cursor, error) && json_scan_end(&cursor, error);
    struct fields fields;
    return fields_read(&fields, &cursor, &batch->arena, error) && json_scan_end(&cursor, error) &&
           operation_decode(operation, batch, call, &fields, error);
}
