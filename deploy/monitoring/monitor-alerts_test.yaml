# promtool test rules monitor-alerts_test.yaml
rule_files: [monitor-alerts.yaml]
tests:
  - name: a clean cluster fires nothing
    interval: 1m
    input_series:
      - {series: 'berth_monitor_last_success_timestamp_seconds', values: 0+60x90}
      - {series: 'berth_monitor_interval_seconds', values: 300x90}
      - {series: 'berth_findings{namespace="shop",rule="a",action="audit"}', values: 1x90}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"}) or vector(0)
        eval_time: 80m
        exp_samples: [{value: 0}]
  - name: a finding fires in its own namespace, once, until it is fixed
    interval: 1m
    input_series:
      - {series: 'berth_monitor_last_success_timestamp_seconds', values: 0+60x90}
      - {series: 'berth_monitor_interval_seconds', values: 300x90}
      - {series: 'berth_findings{namespace="shop",rule="a",action="deny",pod="old"}', values: 1x70}
      - {series: 'berth_findings{namespace="shop",rule="a",action="deny",pod="new"}', values: 1x70}
      - {series: 'berth_findings{namespace="search",rule="a",action="warn"}', values: 2x90}
      - {series: 'berth_drain_blocking_workloads{namespace="search"}', values: 1x90}
      - {series: 'berth_zone_loss_down_workloads{namespace="search"}', values: 1x90}
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples: [{labels: '{namespace="shop"}', value: 1}, {labels: '{namespace="search"}', value: 3}]
      - expr: count by (namespace) (ALERTS{alertstate="firing"})
        eval_time: 85m
        exp_samples: [{labels: '{namespace="search"}', value: 3}]
  - name: passes that fail, and a kind that may not be listed
    interval: 1m
    input_series:
      - {series: 'berth_monitor_last_success_timestamp_seconds', values: 0x90}
      - {series: 'berth_monitor_interval_seconds', values: 300x90}
      - {series: 'berth_monitor_kind_forbidden{kind="StorageClass"}', values: 1x90}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="BerthMonitorStale"}', value: 1}
          - {labels: '{alertname="BerthMonitorIncomplete"}', value: 1}
  - name: a monitor that is not scraped is no clean cluster
    interval: 1m
    input_series: []
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{alertname="BerthMonitorStale"}', value: 1}]
