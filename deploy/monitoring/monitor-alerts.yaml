# Prometheus alert rules for `berth monitor`. The chart's `prometheusRule.enabled` installs them with the monitor.
# Those of the group `berth-findings` have the label `namespace`, by which Alertmanager can route them to a team.
groups:
  - name: berth-findings
    rules:
      - alert: BerthDenials
        expr: max by (namespace, rule) (berth_findings{action="deny"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "What runs in {{ $labels.namespace }} breaks the rule {{ $labels.rule }}, and would be denied if it were new."
          description: "`berth audit --live -n {{ $labels.namespace }}` lists the objects."
      - alert: BerthWarnings
        expr: max by (namespace, rule) (berth_findings{action="warn"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "What runs in {{ $labels.namespace }} has warnings of the rule {{ $labels.rule }}."
          description: "`berth audit --live -n {{ $labels.namespace }}` lists the objects."
      - alert: BerthDrainBlocked
        expr: max by (namespace) (berth_drain_blocking_workloads) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "A workload in {{ $labels.namespace }} would block the drain of a node, and so an upgrade."
          description: "`berth drain --each --live --ignore-daemonsets --delete-emptydir-data` says why."
      - alert: BerthZoneLossTakesDown
        expr: max by (namespace) (berth_zone_loss_down_workloads) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "The loss of one zone would take down a workload in {{ $labels.namespace }}."
          description: "`berth what-if --lose-each topology.kubernetes.io/zone --live -n {{ $labels.namespace }}` says why."
  - name: berth-monitor
    rules:
      - alert: BerthMonitorStale
        expr: >-
          absent(berth_monitor_last_success_timestamp_seconds)
          or min(time() - berth_monitor_last_success_timestamp_seconds - 3 * berth_monitor_interval_seconds) > 600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The monitor's passes fail, or it cannot be scraped, so the findings are old or missing. Its log says why.
      - alert: BerthMonitorIncomplete
        expr: max by (kind) (berth_monitor_kind_forbidden) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The monitor's role may not list {{ $labels.kind }}, so the rules that need it are skipped."
