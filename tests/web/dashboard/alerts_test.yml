# For `promtool test rules`: an hour in which all is well, and one in which everything goes wrong.
rule_files: [../../../deploy/alerts.yml]
tests:
  - name: a healthy fleet, seen through two web hosts of which one is down
    interval: 1m
    input_series:
      - {series: 'up{job="callboard", instance="a"}', values: 1x60}
      - {series: 'up{job="callboard", instance="b"}', values: 0x60}
      - {series: callboard_redis_up, values: 1x60}
      - {series: callboard_last_sweep_timestamp_seconds, values: 0+60x60}
      - {series: callboard_jobs_stranded, values: 0x60}
      - {series: callboard_expected_wait_seconds, values: 90x60}
      - {series: 'callboard_workers{status="active"}', values: 9x60}
      - {series: 'callboard_workers{status="cooling"}', values: 1x60}
      - {series: callboard_workers_flagged, values: 0x60}
      - {series: 'callboard_jobs_finished_total{status="graded"}', values: 0+50x60}
      - {series: 'callboard_jobs_finished_total{status="host_error"}', values: 3x60}
      - {series: 'callboard_model_replicas_ready{model="retired"}', values: 0x60}
      - {series: 'callboard_model_replicas_wanted{model="retired"}', values: 0x60}
      - {series: 'callboard_model_state{model="retired", state="DEPLOYED"}', values: 0x60}
      - {series: 'callboard_model_state{model="retired", state="UNDEPLOYED"}', values: 1x60}
      - {series: 'callboard_predictions_total{model="m", outcome="ok"}', values: 0+100x60}
      - {series: 'callboard_predictions_total{model="m", outcome="timed_out"}', values: 0+1x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}

  - name: every rule fires
    interval: 1m
    input_series:
      - {series: 'up{job="callboard"}', values: 0x60}
      - {series: callboard_redis_up, values: 0x60}
      - {series: callboard_last_sweep_timestamp_seconds, values: 0x60}
      - {series: callboard_jobs_stranded, values: 4x60}
      - {series: callboard_expected_wait_seconds, values: 900x60}
      - {series: 'callboard_workers{status="active"}', values: 5x60}
      - {series: 'callboard_workers{status="cooling"}', values: 5x60}
      - {series: callboard_workers_flagged, values: 1x60}
      - {series: 'callboard_jobs_finished_total{status="host_error"}', values: 0+1x60}
      - {series: 'callboard_model_replicas_ready{model="down"}', values: 0x60}
      - {series: 'callboard_model_state{model="down", state="DEPLOY_FAILED"}', values: 1x60}
      - {series: 'callboard_model_replicas_ready{model="m"}', values: 1x60}
      - {series: 'callboard_model_replicas_wanted{model="m"}', values: 3x60}
      - {series: 'callboard_predictions_total{model="m", outcome="ok"}', values: 0+100x60}
      - {series: 'callboard_predictions_total{model="m", outcome="timed_out"}', values: 0+20x60}
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 30m
        exp_samples: [{labels: "{}", value: 11}]
