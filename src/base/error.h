/* What went wrong, in words for whoever has to put it right. */
#pragma once

#include "base/text.h"

enum error_code {
    ERROR_INVALID_REQUEST,
    ERROR_UNKNOWN_POLICY,
    ERROR_UNKNOWN_PLAN,
    ERROR_TIMESTAMP_IN_FUTURE,
    ERROR_UNAUTHORIZED,
    ERROR_FORBIDDEN,
    ERROR_NOT_FOUND,
    ERROR_METHOD_NOT_ALLOWED,
    ERROR_REQUEST_TIMEOUT,
    ERROR_TIMESTAMP_OUT_OF_ORDER,
    ERROR_ID_REUSED,
    ERROR_TOO_LARGE,
    ERROR_HEADERS_TOO_LARGE,
    ERROR_TABLE_FULL,
    ERROR_OVERLOADED,
    ERROR_OUT_OF_MEMORY,
    ERROR_STORE_UNAVAILABLE,
    ERROR_NOT_SAVED,
    ERROR_CODE_COUNT,
};

struct error {
    enum error_code code;
    char message[508];
};

struct error_kind {
    const char *name;
    int http_status;
};

extern const struct error_kind error_kinds[ERROR_CODE_COUNT];
extern const struct error error_no_memory;

PRINTF_LIKE(3) void error_set(struct error *error, enum error_code code, const char *format, ...);
PRINTF_LIKE(2) void error_append(struct error *error, const char *format, ...);
/* Says where, in front of what the message already says. */
PRINTF_LIKE(2) void error_prefix(struct error *error, const char *format, ...);

/* These are false, so that `return FAIL(...)` reports and gives up in one line. */
#define FAIL_AS(error, code, ...) (error_set(error, code, __VA_ARGS__), false)
#define FAIL(error, ...) FAIL_AS(error, ERROR_INVALID_REQUEST, __VA_ARGS__)
#define FAIL_IN(error, ...) (error_prefix(error, __VA_ARGS__), false)
#define FAIL_NO_MEMORY(error) (*(error) = error_no_memory, false)
