#include "daemon/systemd.h"

#include "base/text.h"

#include <stdlib.h>

#if HAVE_SYSTEMD
#include <systemd/sd-daemon.h>
#else
#define sd_notify(unset, state) (void)(state)
#define sd_watchdog_enabled(unset, interval) 0
#define sd_listen_fds(unset) 0
#endif

void systemd_notify(const char *state)
{
    sd_notify(false, state);
}

int64_t systemd_watchdog_us(void)
{
    uint64_t interval_us = 0;
    return sd_watchdog_enabled(false, &interval_us) > 0 ? (int64_t)interval_us : 0;
}

size_t systemd_socket_count(void)
{
    int count = sd_listen_fds(false);
    return count > 0 ? (size_t)count : 0;
}

bool systemd_socket_wants_tls(size_t index)
{
    const char *names = getenv("LISTEN_FDNAMES");
    struct text rest = text_of(names ? names : "");
    while (index-- > 0)
        text_split(&rest, ':');
    return text_is(text_split(&rest, ':'), "tls");
}
