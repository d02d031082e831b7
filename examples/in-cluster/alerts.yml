# A Prometheus rule file. For the Prometheus Operator, put `groups` under a PrometheusRule's `spec`.
# Where one Prometheus sees several installations, add `by (namespace)` or the like to each aggregation.
groups:
  - name: poolwright
    rules:
      - alert: PoolwrightAbsent
        expr: absent(poolwright_runs_total)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No replica of poolwright is running.
      - alert: PoolwrightNotSucceeding
        expr: time() - max(poolwright_last_success_timestamp_seconds) > 3600 unless sum(increase(poolwright_replaced_nodes_total[1h])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: No run has succeeded and no node has been replaced for an hour.
      - alert: PoolwrightRolloutStopped
        expr: sum by (type) (increase(poolwright_errors_total{type=~"failed_canary|blocked_drain|no_capacity"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A rollout has stopped: {{ $labels.type }}."
      - alert: PoolwrightCannotApply
        expr: sum by (type) (increase(poolwright_errors_total{type=~"bad_config|older_commit|denied"}[20m])) > 0
        for: 25m
        labels: {severity: warning}
        annotations:
          summary: "The newest commit cannot be applied: {{ $labels.type }}."
      - alert: PoolwrightCannotFetch
        expr: sum(increase(poolwright_errors_total{type="source"}[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The config cannot be read, so nothing is being repaired.
      - alert: PoolwrightDrift
        expr: min by (cluster, pool) (poolwright_drift) > 0
        for: 6h
        labels: {severity: info}
        annotations:
          summary: "Pool {{ $labels.pool }} has differed from its config for 6 hours."
