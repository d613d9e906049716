#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void log_line(int priority, const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);

    /* Quoted text must not be able to start a line of its own, or drive a terminal. */
    for (char *byte = message; *byte; byte++) {
        if ((unsigned char)*byte < ' ' || *byte == 0x7F)
            *byte = '?';
    }

    /* A terminal inside a desktop session inherits the variable too. */
    if (getenv("JOURNAL_STREAM") && !isatty(STDERR_FILENO))
        fprintf(stderr, "<%d>%s\n", priority, message);
    else
        fprintf(stderr, "ratelimitd: %s%s\n", priority == LOG_WARNING ? "warning: " : "", message);
}
