# promtool test rules rules.test.yml
rule_files: [rules.yml]
evaluation_interval: 1m
tests:
  - name: a tunnel is not an incident
    interval: 1m
    input_series:
      - {series: 'permway_backlog_messages{instance="a"}', values: "0x20 5+5x20 0x60"}
      - {series: 'permway_delivered_bytes_total{instance="a", topic="segments"}', values: "0+10x20 200x20 400+10x60"}
    alert_rule_test:
      - {eval_time: 41m, alertname: PermwayBacklogStuck, exp_alerts: []}
  - name: a backlog that never moves is
    interval: 1m
    input_series:
      - {series: 'permway_backlog_messages{instance="a"}', values: "5+5x90"}
      - {series: 'permway_delivered_bytes_total{instance="a", topic="segments"}', values: "200x90"}
    alert_rule_test:
      - eval_time: 70m
        alertname: PermwayBacklogStuck
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: Nothing has left a for about an hour.}
  - name: lost segments are an incident, and the journal turning over is not
    interval: 1m
    input_series:
      - {series: 'permway_dropped_total{instance="a", what="journal"}', values: "0+1x10"}
      - {series: 'permway_dropped_total{instance="a", what="segments"}', values: "0x5 3x5"}
    alert_rule_test:
      - eval_time: 10m
        alertname: PermwayResultsDropped
        exp_alerts:
          - exp_labels: {instance: a, what: segments, severity: critical}
            exp_annotations: {summary: "Data was lost at a: segments."}
