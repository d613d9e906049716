/* The service manager, where there is one. A build without libsystemd never finds any. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FIRST_INHERITED_DESCRIPTOR 3

void manager_notify(const char *state);
/* How often it wants a sign of life, or 0. */
int64_t manager_watchdog_us(void);
size_t manager_socket_count(void);
bool manager_socket_wants_tls(size_t index);
