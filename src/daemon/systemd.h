/* systemd, where it runs the daemon. A build without libsystemd never finds any. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FIRST_INHERITED_DESCRIPTOR 3

void systemd_notify(const char *state);
/* How often it wants a sign of life, or 0. */
int64_t systemd_watchdog_us(void);
size_t systemd_socket_count(void);
bool systemd_socket_wants_tls(size_t index);
