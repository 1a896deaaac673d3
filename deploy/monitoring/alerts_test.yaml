# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a healthy Berth fires nothing
    interval: 1m
    input_series:
      - {series: 'berth_ready', values: 1x30}
      - {series: 'berth_requests_total{outcome="allowed"}', values: 0+100x30}
      - {series: 'berth_requests_total{outcome="unavailable"}', values: 0x30}
      - {series: 'berth_request_duration_seconds_bucket{le="0.1"}', values: 0+100x30}
      - {series: 'berth_request_duration_seconds_bucket{le="2"}', values: 0+100x30}
      - {series: 'berth_request_duration_seconds_bucket{le="+Inf"}', values: 0+100x30}
      - {series: 'berth_cache_staleness_seconds', values: 0x30}
      - {series: 'berth_reload_ok', values: 1x30}
      - {series: 'berth_certificate_expiry_timestamp_seconds', values: 7776000x30}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"}) or vector(0)
        eval_time: 25m
        exp_samples: [{value: 0}]
  - name: every fault fires its alert
    interval: 1m
    input_series:
      - {series: 'berth_ready', values: 0x30}
      - {series: 'berth_requests_total{outcome="allowed"}', values: 0+100x30}
      - {series: 'berth_requests_total{outcome="unavailable"}', values: 0+10x30}
      - {series: 'berth_request_duration_seconds_bucket{le="0.1"}', values: 0x30}
      - {series: 'berth_request_duration_seconds_bucket{le="2"}', values: 0+100x30}
      - {series: 'berth_request_duration_seconds_bucket{le="+Inf"}', values: 0+100x30}
      - {series: 'berth_cache_staleness_seconds', values: 0+60x30}
      - {series: 'berth_reload_ok', values: 0x30}
      - {series: 'berth_certificate_expiry_timestamp_seconds', values: 86400x30}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"}) or vector(0)
        eval_time: 25m
        exp_samples: [{value: 6}]
