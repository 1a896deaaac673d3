# Prometheus alert rules. The chart's `prometheusRule.enabled` installs them for the Prometheus operator.
groups:
  - name: berth
    rules:
      - alert: BerthDown
        expr: absent(berth_ready == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Berth is ready, so pods go unjudged or, failing closed, are refused.
      - alert: BerthCannotDecide
        expr: sum(rate(berth_requests_total{outcome=~"unavailable|refused"}[5m])) / sum(rate(berth_requests_total[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than 1% of reviews get no verdict. The log says why.
      - alert: BerthSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(berth_request_duration_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The slowest 1% of reviews take more than half a second.
      - alert: BerthCacheStale
        expr: berth_cache_staleness_seconds > 120
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The watch of `kind` is broken or refused, so rules see an old view of it, or are skipped. `berth doctor` names a refused one.
      - alert: BerthReloadFailed
        expr: berth_reload_ok == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Berth cannot load or store what `source` names. The last good one stays in force, but may not outlast a restart.
      - alert: BerthCertificateExpiring
        expr: berth_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: The serving certificate expires within a week and has not been renewed.
