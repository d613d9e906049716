/* Where Redis is, and how to speak to it. */
#pragma once

#include "net/tls.h"

#include <stdint.h>

#define MAX_HOST_BYTES 255
#define MAX_PREFIX_BYTES 128

struct redis_address {
    char host[MAX_HOST_BYTES + 1];
    uint16_t port;
};

/* All of it is borrowed for as long as the store lives. */
struct redis_options {
    const struct redis_address *addresses;
    size_t address_count;
    const char *primary; /* if set, the addresses are Sentinels, which know it by this name */
    int64_t database;
    const char *username;
    const char *password;
    const char *prefix;
    struct tls_context *tls;
    const char *server_name; /* that certificates must have; NULL for each server's host */
    int64_t timeout_us;
};
