# docs/runbook.md has an entry for each.
groups:
  - name: ingestd
    rules:
      - alert: IngestdDown
        expr: up{job="ingestd"} == 0
        for: 30s
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} does not answer"}

      - alert: IngestdKafkaAway
        expr: ingestd_kafka_up == 0
        for: 10s
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot reach Kafka, and samples wait in its spool"}

      - alert: IngestdColdStoreAway
        expr: ingestd_cold_away == 1
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "The cold store of {{ $labels.instance }} is away, or is not its archive"}

      - alert: IngestdColdFileDamaged
        expr: ingestd_cold_damaged_files > 0
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot read {{ $value }} of its cold files"}

      # The value counts the samples, and is 0 for a gap whose size is not known.
      - alert: IngestdGap
        expr: ingestd_open_gap_samples and ingestd_open_gaps > 0
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.topic }} has lost {{ if gt $value 0.0 }}at least {{ $value | printf \"%.0f\" }} {{ end }}samples that were acknowledged"}

      - alert: IngestdFeedSilent
        expr: ingestd_feed_silent == 1
        labels: {severity: critical}
        annotations: {summary: "The feed {{ $labels.feed }} is silent"}

      - alert: IngestdSpoolFilling
        expr: ingestd_spool_full_in_seconds < 3600
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "The spool of {{ $labels.instance }} will be full in {{ $value | humanizeDuration }}"}

      - alert: IngestdSpoolFull
        expr: ingestd_spool_full == 1
        labels: {severity: critical}
        annotations: {summary: "The spool of {{ $labels.instance }} is full, or nearly"}

      # Past tier_after, and with less than half of the retention left.
      - alert: IngestdTieringNearRetention
        expr: ingestd_tiering_overdue == 1 and ingestd_tiering_margin_seconds < ingestd_tiering_lag_seconds
        labels: {severity: critical}
        annotations: {summary: "Kafka may drop records of {{ $labels.topic }} before they are in Parquet"}

      # A counter that appears with its first count has no increase.
      - alert: IngestdSamplesLost
        expr: increase(ingestd_samples_lost_total[10m]) > 0 or (ingestd_samples_lost_total unless ingestd_samples_lost_total offset 10m)
        labels: {severity: critical}
        annotations: {summary: "The feed {{ $labels.feed }} lost samples: {{ $labels.reason }}"}

      - alert: IngestdDeadLetters
        expr: increase(ingestd_dead_letters_total[10m]) > 0 or (ingestd_dead_letters_total unless ingestd_dead_letters_total offset 10m)
        labels: {severity: warning}
        annotations: {summary: "Input for {{ $labels.topic }} was set aside: {{ $labels.reason }}"}

      - alert: IngestdReloadRefused
        expr: ingestd_reload_refused == 1
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} refused its new config"}

      - alert: IngestdProblem
        expr: ingestd_problems > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} has had a problem for five minutes"}
