#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

const struct error_kind error_kinds[ERROR_CODE_COUNT] = {
    [ERROR_INVALID_REQUEST] = {"invalid_request", 400},
    [ERROR_UNKNOWN_POLICY] = {"unknown_policy", 400},
    [ERROR_UNKNOWN_PLAN] = {"unknown_plan", 400},
    [ERROR_TIMESTAMP_IN_FUTURE] = {"timestamp_in_future", 400},
    [ERROR_UNAUTHORIZED] = {"unauthorized", 401},
    [ERROR_FORBIDDEN] = {"forbidden", 403},
    [ERROR_NOT_FOUND] = {"not_found", 404},
    [ERROR_METHOD_NOT_ALLOWED] = {"method_not_allowed", 405},
    [ERROR_REQUEST_TIMEOUT] = {"request_timeout", 408},
    [ERROR_TIMESTAMP_OUT_OF_ORDER] = {"timestamp_out_of_order", 409},
    [ERROR_ID_REUSED] = {"id_reused", 409},
    [ERROR_TOO_LARGE] = {"too_large", 413},
    [ERROR_HEADERS_TOO_LARGE] = {"headers_too_large", 431},
    [ERROR_TABLE_FULL] = {"table_full", 503},
    [ERROR_OVERLOADED] = {"overloaded", 503},
    [ERROR_OUT_OF_MEMORY] = {"out_of_memory", 503},
    [ERROR_STORE_UNAVAILABLE] = {"store_unavailable", 503},
    [ERROR_NOT_SAVED] = {"not_saved", 507},
};

const struct error error_no_memory = {ERROR_OUT_OF_MEMORY, "out of memory"};

void error_set(struct error *error, enum error_code code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error->code = code;
    vsnprintf(error->message, sizeof(error->message), format, arguments);
    va_end(arguments);
}

void error_append(struct error *error, const char *format, ...)
{
    size_t length = strlen(error->message);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message + length, sizeof(error->message) - length, format, arguments);
    va_end(arguments);
}

void error_prefix(struct error *error, const char *format, ...)
{
    struct error cause = *error;
    char place[sizeof(error->message)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(place, sizeof(place), format, arguments);
    va_end(arguments);
    error_set(error, cause.code, "%s%s", place, cause.message);
}
