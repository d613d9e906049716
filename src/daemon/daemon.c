#include "daemon/daemon.h"

#include "base/log.h"
#include "config/load.h"
#include "daemon/systemd.h"
#include "net/server.h"
#include "protocol/dialects.h"
#include "store/memory.h"
#include "store/redis/redis.h"

#include <malloc.h>
#include <signal.h>
#include <stdlib.h>

struct daemon {
    const struct flags *flags;
    sigset_t signals;
    struct seed seed;
    struct clock clock;
    struct counters counters;
    struct config config;
    struct config incoming; /* during a reload */
    struct listener *listeners;
    size_t listener_count;
    struct api api;
    struct sessions sessions;
    struct server *server;
};

static bool open_listeners(struct daemon *daemon, struct error *error)
{
    const struct config *config = &daemon->config;
    size_t inherited = systemd_socket_count();
    size_t count = inherited ? inherited : config->address_count;
    daemon->listeners = calloc(count, sizeof(*daemon->listeners));
    if (!daemon->listeners)
        return FAIL_NO_MEMORY(error);

    for (size_t i = 0; i < count; i++) {
        if (!inherited && !config_allows(config, &config->addresses[i], error))
            return false;
        struct listener *listener = &daemon->listeners[daemon->listener_count++];
        bool listening = inherited ? listener_adopt(listener, FIRST_INHERITED_DESCRIPTOR + (int)i,
                                                    systemd_socket_wants_tls(i), error) &&
                                         config_allows(config, &listener->address, error)
                                   : listener_open(listener, &config->addresses[i], error);
        if (!listening)
            return false;
    }
    return true;
}

static struct store *open_store(struct daemon *daemon, struct error *error)
{
    const struct config *config = &daemon->config;
    struct store_options options = {daemon->seed, config->max_memory_mb, config->state_dir,
                                    &daemon->clock, &daemon->counters};
    if (config->redis.address_count == 0)
        return memory_store_create(&options, error);
#if HAVE_REDIS
    return redis_store_create(&config->redis, &options, error);
#else
    error_set(error, ERROR_INVALID_REQUEST, "this build has no Redis store: build it with hiredis");
    return NULL;
#endif
}

static void block_signal(struct daemon *daemon, int number)
{
    sigaddset(&daemon->signals, number);
    pthread_sigmask(SIG_BLOCK, &daemon->signals, NULL);
}

static bool start(struct daemon *daemon, struct error *error)
{
    struct config *config = &daemon->config;
    struct api *api = &daemon->api;
    if (!config_load(config, daemon->flags, &daemon->seed, error))
        return false;
    /* Not before, so that Ctrl-C ends a read that hangs; but before any thread exists, so that only
     * `serve` receives them. */
    block_signal(daemon, SIGINT);
    block_signal(daemon, SIGTERM);
    if (!open_listeners(daemon, error))
        return false;

    *api = (struct api){.store = open_store(daemon, error),
                        .clock = &daemon->clock,
                        .counters = &daemon->counters,
                        .worker_count = config->workers};
    if (!api->store)
        return false;
    if (!api_init(api) || !api_prepare(api, config->settings))
        return FAIL_NO_MEMORY(error);
    api->settings = config->settings;

    sessions_init(&daemon->sessions, api, dialects);
    struct server_options options = {
        .context = {&daemon->sessions.protocol, NET_BOUNDS, &daemon->clock, &daemon->counters},
        .worker_count = config->workers,
        .listeners = daemon->listeners,
        .listener_count = daemon->listener_count,
        .tls = &config->tls,
    };
    daemon->server = server_create(&options, error);
    return daemon->server != NULL;
}

/* With every worker paused, so that none can take a bucket back to a limit that it has left. */
static void swap_in(void *context)
{
    struct daemon *daemon = context;
    struct config old = daemon->config;
    daemon->api.settings = daemon->config.settings = daemon->incoming.settings;
    daemon->config.tls = daemon->incoming.tls;
    daemon->incoming.settings = old.settings;
    daemon->incoming.tls = old.tls;
}

static bool load_incoming(struct daemon *daemon, struct error *error)
{
    if (!config_load(&daemon->incoming, daemon->flags, &daemon->seed, error))
        return false;
    for (size_t i = 0; i < daemon->listener_count; i++) {
        if (!config_allows(&daemon->incoming, &daemon->listeners[i].address, error))
            return false;
    }
    return api_prepare(&daemon->api, daemon->incoming.settings) || FAIL_NO_MEMORY(error);
}

static void reload(struct daemon *daemon)
{
    struct error error;
    systemd_notify("RELOADING=1");
    bool is_valid = load_incoming(daemon, &error);
    if (is_valid) {
        if (daemon->config.settings->access.auth == AUTH_TOKENS &&
            daemon->incoming.settings->access.auth != AUTH_TOKENS)
            log_line(LOG_WARNING, "there are no tokens any more: every caller is an admin");
        server_while_paused(daemon->server, swap_in, daemon);
        config_warn_of_restart(&daemon->config, &daemon->incoming);
        count_one(&daemon->counters, COUNT_RELOADS);
        log_line(LOG_INFO, "reloaded the configuration");
    } else {
        count_one(&daemon->counters, COUNT_RELOAD_FAILURES);
        log_line(LOG_ERR, "reload failed: %s; the old configuration stays", error.message);
    }
    config_finish(&daemon->incoming);
    /* The settings that just went were many small blocks, which malloc would keep. */
    malloc_trim(0);
    systemd_notify(is_valid ? "READY=1\nSTATUS=" : "READY=1\nSTATUS=The last reload failed");
}

/* Sent while all the workers are present, so that a stuck one silences it. */
static void reassure_watchdog(void *unused)
{
    (void)unused;
    systemd_notify("WATCHDOG=1");
}

static void serve(struct daemon *daemon)
{
    for (size_t i = 0; i < daemon->listener_count; i++)
        log_line(LOG_INFO, "listening on %s", address_name(&daemon->listeners[i].address).text);
    log_line(LOG_INFO, "ready");
    systemd_notify("READY=1");

    struct timeval third = timeval_of(systemd_watchdog_us() / 3);
    struct timespec interval = {third.tv_sec, third.tv_usec * 1000};
    for (;;) {
        int signal_number =
            sigtimedwait(&daemon->signals, NULL, timerisset(&third) ? &interval : NULL);
        if (signal_number == SIGHUP)
            reload(daemon);
        else if (signal_number > 0)
            break;
        if (timerisset(&third))
            server_while_paused(daemon->server, reassure_watchdog, NULL);
    }
    log_line(LOG_INFO, "stopping");
    systemd_notify("STOPPING=1");
}

/* Returns false if buckets were lost. */
static bool stop(struct daemon *daemon)
{
    if (daemon->server) {
        daemon->api.store->give_up_us = clock_now_us(&daemon->clock) + STOP_GRACE_US;
        server_stop_accepting(daemon->server);
    }
    for (size_t i = 0; i < daemon->listener_count; i++)
        listener_close(&daemon->listeners[i]);
    server_destroy(daemon->server);
    free(daemon->listeners);
    bool saved = !daemon->api.store || daemon->api.store->destroy(daemon->api.store);
    batch_free_spares(&daemon->api);
    api_finish(&daemon->api);
    config_finish(&daemon->config);
    return saved;
}

bool daemon_run(const struct flags *flags, struct error *error)
{
    struct daemon daemon = {.flags = flags};
    sigemptyset(&daemon.signals);
    block_signal(&daemon, SIGHUP);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* Log rotation sends these out of habit, and dying would skip the last save. */
    signal(SIGUSR1, SIG_IGN);
    signal(SIGUSR2, SIG_IGN);
    /* Left to adjust these itself, malloc would come to keep the memory of large requests. */
    mallopt(M_MMAP_THRESHOLD, 4 << 20);
    mallopt(M_TRIM_THRESHOLD, 8 << 20);

    seed_init(&daemon.seed);
    clock_init(&daemon.clock);
    bool started = start(&daemon, error);
    if (started)
        serve(&daemon);
    bool saved = stop(&daemon);
    return started && (saved || FAIL(error, "the buckets could not be saved before stopping"));
}
