#include "api/operations.h"

#include "api/bucket_operations.h"
#include "api/policy_operations.h"

#define MAX_ARRAY_ITEMS 1000
#define TAKES_AMOUNT (TAKES_BUCKET | TAKES(TOKENS))

const struct operation operations[] = {
    {"check", ROLE_CLIENT, TAKES_AMOUNT | TAKES(MAX_WAIT) | TAKES(ALL), .decode = decode_check},
    {"replay", ROLE_CLIENT, TAKES_LIMIT | TAKES(EVENTS), .decode = NULL},
    {"add", ROLE_CLIENT, TAKES_AMOUNT, .decode = decode_add},
    {"peek", ROLE_CLIENT, TAKES_BUCKET, .decode = decode_peek, .answers_get = true},
    {"refund", ROLE_CLIENT, TAKES_AMOUNT, .decode = decode_refund},
    {"charge", ROLE_CLIENT, TAKES_AMOUNT, .decode = decode_charge},
    {"resize", ROLE_ADMIN, TAKES_BUCKET, .decode = decode_resize},
    {"remove", ROLE_ADMIN, TAKES_BUCKET, .decode = decode_remove},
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

static bool decode_object(const struct operation *operation, struct batch *batch, struct call *call,
                          const cJSON *object, struct error *error)
{
    struct fields fields;
    return fields_collect(&fields, object, operation->name, operation->fields, error) &&
           operation->decode(batch, call, &fields, error);
}

static void encode_array(struct batch *batch, const struct call *call, struct buffer *out)
{
    buffer_put(out, "[");
    for (size_t i = 0; i < call->item_count; i++) {
        if (i > 0)
            buffer_put(out, ",");
        call_encode(batch, &call->items[i], out);
    }
    buffer_put(out, "]");
}

static bool decode_array(struct batch *batch, struct call *call, const cJSON *array,
                         struct error *error)
{
    size_t count = (size_t)cJSON_GetArraySize(array);
    if (count > MAX_ARRAY_ITEMS)
        return FAIL_AS(error, ERROR_TOO_LARGE, "an array takes up to 1,000 checks, not %zu", count);
    call->encode = encode_array;
    call->items = arena_zeroed(&batch->arena, count * sizeof(*call->items));
    if (!call->items)
        return FAIL_NO_MEMORY(error);

    for (const cJSON *object = array->child; object; object = object->next) {
        struct call *item = &call->items[call->item_count++];
        if (!decode_object(OPERATION_CHECK, batch, item, object, error))
            call_fail(batch, item, error);
    }
    return true;
}

bool operation_decode(const struct operation *operation, struct batch *batch, struct call *call,
                      const cJSON *request, struct error *error)
{
    if (operation == OPERATION_CHECK && json_is(request, cJSON_Array))
        return decode_array(batch, call, request, error);
    return decode_object(operation, batch, call, request, error);
}
