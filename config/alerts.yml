# Prometheus alert rules for ratelimitd. The first expects a scrape job named "ratelimitd".
groups:
  - name: ratelimitd
    rules:
      - alert: RatelimitdDown
        expr: up{job="ratelimitd"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      - alert: RatelimitdStoreDown
        expr: ratelimitd_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write to Redis."

      - alert: RatelimitdRefusingRequests
        expr: >
          increase(ratelimitd_errors_total{
            code=~"table_full|overloaded|out_of_memory|store_unavailable"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} answers {{ $labels.code }} instead of deciding."

      - alert: RatelimitdOutOfDescriptors
        expr: increase(ratelimitd_accept_pauses_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} makes new connections wait; raise LimitNOFILE."

      - alert: RatelimitdMemoryNearlyFull
        expr: ratelimitd_memory_bytes / (ratelimitd_memory_limit_bytes > 0) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses over 80% of max_memory_mb."

      - alert: RatelimitdCannotSave
        expr: ratelimitd_snapshot_failing == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot save; a crash would forget recent spending."

      # The count is made before the first scrape, so increase() would never see it.
      - alert: RatelimitdStateWasDamaged
        expr: >
          ratelimitd_damaged_state_files_total > 0
          and time() - ratelimitd_start_time_seconds < 3600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} found damage in its state directory, and lost some buckets."

      - alert: RatelimitdReloadFailed
        expr: increase(ratelimitd_reload_failures_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} kept its old configuration; its log says why."

      - alert: RatelimitdSlow
        expr: >
          histogram_quantile(0.99, rate(ratelimitd_request_duration_seconds_bucket[5m])) > 0.025
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes over 25 ms for one request in a hundred."
