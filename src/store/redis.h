/* The store that several daemons share: buckets in Redis or Valkey, changed by compare-and-set. */
#pragma once

#include "net/tls.h"
#include "store/memory.h"

#define MAX_HOST_BYTES 255

struct redis_address {
    char host[MAX_HOST_BYTES + 1];
    uint16_t port;
};

/* All of it is borrowed for as long as the store lives. */
struct redis_options {
    const struct redis_address *addresses;
    size_t address_count;
    const char *username;
    const char *password;
    const char *prefix;
    struct tls_context *tls;
    int64_t timeout_us;
};

/* The memory bound is that of its cache. It connects in the background. */
struct store *redis_store_create(const struct redis_options *options,
                                 const struct memory_options *memory, struct error *error);
