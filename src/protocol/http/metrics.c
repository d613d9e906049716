#include "protocol/http/metrics.h"

#include <inttypes.h>
#include <sys/param.h>

static void put_heading(struct buffer *out, const char *name, const char *type, const char *help)
{
    const char *suffix = strcmp(type, "counter") == 0 ? "_total" : "";
    buffer_printf(out, "# HELP ratelimitd_%s%s %s\n# TYPE ratelimitd_%s%s %s\n", name, suffix, help,
                  name, suffix, type);
}

static void put_gauge(struct buffer *out, const char *name, const char *help, double value)
{
    put_heading(out, name, "gauge", help);
    buffer_printf(out, "ratelimitd_%s %.16g\n", name, value);
}

/* A policy's name is made of characters that need no escaping in a label. */
static void put_tally(struct buffer *out, const struct tally *tally)
{
    static const char *const outcomes[DECISION_COUNT] = {"allowed", "denied", "would_deny"};
    for (enum decision outcome = 0; outcome < DECISION_COUNT; outcome++)
        buffer_printf(out, "ratelimitd_decisions_total{policy=\"%s\",outcome=\"%s\"} %" PRIu64 "\n",
                      tally->name, outcomes[outcome], tally_total(tally, outcome));
}

static void put_counters(struct buffer *out, const struct counters *counters)
{
    put_heading(out, "errors", "counter", "Error replies, by code.");
    for (size_t i = 0; i < ERROR_CODE_COUNT; i++)
        buffer_printf(out, "ratelimitd_errors_total{code=\"%s\"} %" PRIu64 "\n",
                      error_kinds[i].name, atomic_load(&counters->errors[i]));
    for (size_t i = 0; i < COUNTER_COUNT; i++) {
        put_heading(out, counter_kinds[i].name, "counter", counter_kinds[i].help);
        buffer_printf(out, "ratelimitd_%s_total %" PRIu64 "\n", counter_kinds[i].name,
                      atomic_load(&counters->events[i]));
    }
    uint64_t closed = counters->events[COUNT_CONNECTIONS_CLOSED];
    put_gauge(out, "connections", "Open connections.",
              (double)(counters->events[COUNT_CONNECTIONS_OPENED] - closed));
    put_gauge(out, "buffered_bytes", "Unfinished requests and unread replies that are held.",
              (double)counters->buffered_bytes);
}

static void put_latency(struct buffer *out, const struct api *api)
{
    put_heading(out, "request_duration_seconds", "histogram",
                "Time from reading a request on buckets to having its answer.");
    uint64_t total = 0;
    for (size_t bucket = 0; bucket <= LATENCY_BOUNDS; bucket++) {
        for (size_t i = 0; i < api->worker_count; i++)
            total += api->workers[i].latency.counts[bucket];
        buffer_put(out, "ratelimitd_request_duration_seconds_bucket{le=\"");
        if (bucket < LATENCY_BOUNDS)
            buffer_put_seconds(out, latency_bounds_us[bucket]);
        else
            buffer_put(out, "+Inf");
        buffer_printf(out, "\"} %" PRIu64 "\n", total);
    }
    uint64_t sum_us = 0;
    for (size_t i = 0; i < api->worker_count; i++)
        sum_us += api->workers[i].latency.sum_us;
    buffer_printf(out, "ratelimitd_request_duration_seconds_sum %.6f\n", (double)sum_us / 1e6);
    buffer_printf(out, "ratelimitd_request_duration_seconds_count %" PRIu64 "\n", total);
}

static void put_store(struct buffer *out, struct store *store, int64_t now_us)
{
    struct store_report report = store->report(store);
    put_gauge(out, "store_up", "Whether the store can answer.", !store->trouble(store));
    put_gauge(out, "buckets", "Buckets in this process.",
              (double)(report.usage.records - MIN(report.usage.ids, report.usage.records)));
    put_gauge(out, "ids", "Ids that are remembered in this process.", (double)report.usage.ids);
    put_gauge(out, "memory_bytes", "Memory that the buckets take.", (double)report.usage.bytes);
    put_gauge(out, "memory_limit_bytes", "The bound on that memory.", (double)report.max_bytes);
    if (report.saved_at_us == 0)
        return;
    put_gauge(out, "snapshot_age_seconds", "Time since all changes were last on disk.",
              now_us > report.saved_at_us ? (double)(now_us - report.saved_at_us) / 1e6 : 0);
    put_gauge(out, "snapshot_failing", "Whether changes fail to reach the disk in time.",
              report.save_failing);
}

void metrics_encode(struct batch *batch, const struct call *call, struct buffer *out)
{
    (void)call;
    const struct api *api = batch->api;
    put_heading(out, "decisions", "counter", "Checks, by policy and outcome.");
    for (size_t i = 0; i < batch->settings->policy_count; i++) {
        if (!batch->settings->policies[i].members)
            put_tally(out, batch->settings->policies[i].tally);
    }
    for (size_t i = 0; i < UNNAMED_COUNT; i++)
        put_tally(out, api->unnamed[i].tally);

    put_counters(out, api->counters);
    put_latency(out, api);
    put_store(out, api->store, batch->moment.now_us);
    put_gauge(out, "start_time_seconds", "Unix time of start-up.", (double)api->started_us / 1e6);
    put_heading(out, "build_info", "gauge", "The version, as a label.");
    buffer_put(out, "ratelimitd_build_info{version=\"" VERSION "\"} 1\n");
}
