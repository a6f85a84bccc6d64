# Prometheus alert rules. They expect Callboard's scrape job to be named `callboard`.
# Every web process reports the same figures, so each rule takes the max over instances.
groups:
  - name: callboard
    rules:
      - alert: CallboardDown
        expr: absent(up{job="callboard"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No web process answers /metrics. Check web, MongoDB and the scrape token.

      - alert: CallboardRedisDown
        expr: max(callboard_redis_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Redis can't be reached, so no sweep runs and no prediction is answered.

      # A sweep is due every heartbeat interval. Raise the 120 if that is over a minute.
      - alert: CallboardSweepsStopped
        expr: time() - max(callboard_last_sweep_timestamp_seconds) > 120
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Dead workers and lost jobs go unnoticed. Check control and beat.

      - alert: CallboardJobsStranded
        expr: max(callboard_jobs_stranded) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} jobs wait that no active worker can run. `callboard status` says why."

      - alert: CallboardLongWait
        expr: max(callboard_expected_wait_seconds) >= 600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The last job in the queue will wait {{ $value | humanizeDuration }}."

      - alert: CallboardWorkersCooling
        expr: >
          max(callboard_workers{status="cooling"})
          / sum(max by (status) (callboard_workers{status=~"active|cooling"})) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the workers are cooling down."

      - alert: CallboardWorkerFlagged
        expr: max(callboard_workers_flagged) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A worker fails nearly all that others pass. `callboard status` names it.

      - alert: CallboardJobsWithoutScore
        expr: >
          max by (status) (
            increase(callboard_jobs_finished_total{status=~"host_error|grader_error"}[15m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "Jobs ended as {{ $labels.status }}, and need a regrade."

      - alert: CallboardModelDown
        expr: >
          max by (model) (callboard_model_replicas_ready) == 0 and on (model)
          callboard_model_state{state=~"DEPLOYED|PARTIALLY_DEPLOYED|DEPLOY_FAILED"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Model {{ $labels.model }} has no ready replica."

      - alert: CallboardModelShort
        expr: >
          0 < max by (model) (callboard_model_replicas_ready)
          < max by (model) (callboard_model_replicas_wanted)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Model {{ $labels.model }} has fewer ready replicas than it should."

      - alert: CallboardPredictionErrors
        expr: >
          sum by (model) (rate(callboard_predictions_total{outcome!="ok"}[5m]))
          / sum by (model) (rate(callboard_predictions_total[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests to {{ $labels.model }} fail."
