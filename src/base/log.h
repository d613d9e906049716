/* One line per event on standard error, with its priority where the journal is reading. */
#pragma once

#include "base/text.h"

#include <syslog.h>

/* `priority` is LOG_ERR, LOG_WARNING or LOG_INFO. */
PRINTF_LIKE(2) void log_line(int priority, const char *format, ...);
