#include "base/counters.h"

const struct counter_kind counter_kinds[COUNTER_COUNT] = {
    [COUNT_CONNECTIONS_OPENED] = {"connections_opened", "Connections accepted."},
    [COUNT_CONNECTIONS_CLOSED] = {"connections_closed", "Connections closed."},
    [COUNT_IDLE_TIMEOUTS] = {"idle_timeouts", "Connections closed for being idle."},
    [COUNT_ACCEPT_PAUSES] = {"accept_pauses", "Pauses in accepting, for want of descriptors."},
    [COUNT_READ_PAUSES] = {"read_pauses", "Pauses in reading a client that leaves replies unread."},
    [COUNT_BUFFER_DROPS] = {"buffer_drops", "Connections closed for want of room for replies."},
    [COUNT_TLS_FAILURES] = {"tls_failures", "Connections that failed in the TLS handshake."},
    [COUNT_LATE_TIMESTAMPS] = {"late_timestamps", "Timestamps counted as the bucket's last one."},
    [COUNT_SWEPT_BUCKETS] = {"swept_buckets", "Buckets forgotten in the background."},
    [COUNT_RELOADS] = {"reloads", "Reloads that took effect."},
    [COUNT_RELOAD_FAILURES] = {"reload_failures", "Reloads that kept the old configuration."},
    [COUNT_SAVES] = {"saves", "Saves of the state file."},
    [COUNT_SAVE_FAILURES] = {"save_failures", "Saves that failed and left the last good file."},
    [COUNT_DAMAGED_STATE_FILES] = {"damaged_state_files", "State files set aside at start-up."},
    [COUNT_STORE_COMMITS] = {"store_commits", "Compare-and-set scripts sent to Redis."},
    [COUNT_STORE_CONFLICTS] = {"store_conflicts", "Commits that found another value in Redis."},
    [COUNT_STORE_REDIRECTS] = {"store_redirects", "Commits that Redis redirected or put off."},
    [COUNT_STORE_TIMEOUTS] = {"store_timeouts", "Requests that Redis did not confirm in time."},
    [COUNT_STORE_QUEUE_REFUSALS] = {"store_queue_refusals", "Requests that found the queue full."},
    [COUNT_STORE_DISCONNECTS] = {"store_disconnects", "Connections to Redis lost or not made."},
};
