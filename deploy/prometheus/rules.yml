# These watch the agents, scraped as job "permway". Track alerts travel over MQTT, not through Prometheus.
groups:
  - name: permway
    rules:
      - alert: PermwayAgentDown
        expr: up{job="permway"} == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The agent at {{ $labels.instance }} does not answer. Its train may be stabled."
      - alert: PermwayPipelineStalled
        expr: permway_pipeline_idle_seconds > 30
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No samples pass through the pipeline at {{ $labels.instance }}."
      - alert: PermwayRestarting
        expr: changes(process_start_time_seconds{job="permway"}[30m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "The agent at {{ $labels.instance }} keeps restarting. Read its log."
      - alert: PermwaySourceDown
        expr: permway_source_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Source {{ $labels.source }} at {{ $labels.instance }} gives no samples. Check its cable."
      - alert: PermwaySensorFaulty
        expr: permway_sensor_faulty == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Channel {{ $labels.channel }} at {{ $labels.instance }} is faulty."
      - alert: PermwayBacklogStuck
        expr: permway_backlog_messages > 0 and on (instance) sum by (instance) (increase(permway_delivered_bytes_total[15m])) == 0
        for: 45m
        labels: {severity: warning}
        annotations:
          summary: "Nothing has left {{ $labels.instance }} for about an hour."
      - alert: PermwayPublishRefused
        expr: increase(permway_refused_publishes_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "The broker refuses {{ $labels.topic }} from {{ $labels.instance }}. Check its ACL."
      - alert: PermwayDiskUnwritable
        expr: permway_disk_writable == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Results at {{ $labels.instance }} are held in memory, where a power cut would lose them."
      - alert: PermwayResultsDropped
        expr: increase(permway_dropped_total{what=~"alerts|segments|profiles|state_records|damaged_store"}[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Data was lost at {{ $labels.instance }}: {{ $labels.what }}."
