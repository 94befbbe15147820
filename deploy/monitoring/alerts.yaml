# Alert rules for Prometheus. A `namespace` label, where the scrape adds one, keeps installations apart.
# Gauges of the whole fleet are the same on every replica, and take `max`. Counters take `sum`.
groups:
  - name: countersign
    rules:
      - alert: CountersignServerAbsent
        expr: absent(countersign_build_info{role="server"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No control plane is being scraped.
          description: Check that one runs, and that it has COUNTERSIGN_TELEMETRY_LISTEN.

      - alert: CountersignDependencyDown
        expr: countersign_dependency_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot reach its {{ $labels.dependency }}."
          description: Work waits until it is back. The process's log has the cause.

      - alert: CountersignNoRunner
        expr: >-
          max by (namespace) (countersign_queue_depth) > 0
          and max by (namespace) (countersign_runners{state="ready"}) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Work is queued, and no runner is claiming.
          description: Run countersign admin runner list.

      - alert: CountersignQueueSlow
        expr: max by (namespace) (countersign_queue_oldest_seconds) > 900
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: An invocation has waited {{ $value | humanizeDuration }} for a runner.
          description: countersign admin queue says why. Add runners, or one with the labels that it needs.

      - alert: CountersignLeasesLost
        expr: sum by (namespace, cause) (increase(countersign_leases_lost_total{cause!="handed_back"}[15m])) > 5
        labels: { severity: warning }
        annotations:
          summary: Work is being lost with its {{ $labels.cause }}, and started again.
          description: Look for the event "lost" in the control plane's log, and at the runners' memory.

      - alert: CountersignLeasesOverdue
        expr: max by (namespace) (countersign_leases_overdue) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Leases that have run out are not being taken back.
          description: Look for "a sweep failed" in the control plane's log.

      - alert: CountersignRunnerUnfit
        expr: max by (namespace, state) (countersign_runners{state=~"low_disk|no_engine"}) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "A runner claims nothing: {{ $labels.state }}."
          description: countersign admin runner list names it.

      - alert: CountersignProviderFailing
        expr: >-
          sum by (namespace, provider) (increase(countersign_model_calls_total{outcome=~"provider_error|unreachable"}[10m])) > 5
          > 0.25 * sum by (namespace, provider) (increase(countersign_model_calls_total[10m]))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Over a quarter of the calls to {{ $labels.provider }} fail.
          description: Run countersign doctor.

      - alert: CountersignProviderPaused
        expr: max by (namespace, provider) (countersign_provider_paused) == 1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.provider }} has been paused for half an hour."
          description: Its quota may be spent, or an admin may have forgotten countersign admin provider resume.

      - alert: CountersignBudgetReached
        expr: sum by (namespace) (increase(countersign_model_calls_total{outcome="over_budget"}[30m])) > 5
        labels: { severity: warning }
        annotations:
          summary: Budgets are stopping many tasks.
          description: Run countersign admin budget list.

      - alert: CountersignSpendHigh
        # Set this to what a day should cost.
        expr: max by (namespace) (countersign_spend_today_usd) > 100
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Today's spend is {{ $value | printf "%.2f" }} USD.
          description: countersign report --by user shows whose it is. Only a budget stops it.

      - alert: CountersignErrors
        expr: increase(countersign_log_records_total{level="error"}[10m]) > 10
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps logging errors."
          description: Read its log.
