# promtool test rules deploy/alerts_test.yaml: each alert is quiet, fires, and clears.
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="ingestd", instance="daq1"}', values: 1 1 0 0 1}
    alert_rule_test:
      - {eval_time: 2m, alertname: IngestdDown}
      - eval_time: 3m
        alertname: IngestdDown
        exp_alerts:
          - exp_labels: {instance: daq1, job: ingestd, severity: critical}
            exp_annotations: {summary: "daq1 does not answer"}
      - {eval_time: 4m, alertname: IngestdDown}

  - interval: 1m
    input_series:
      - {series: 'ingestd_kafka_up{instance="daq1"}', values: 1 1 0 0 1}
    alert_rule_test:
      - {eval_time: 2m, alertname: IngestdKafkaAway}
      - eval_time: 3m
        alertname: IngestdKafkaAway
        exp_alerts:
          - exp_labels: {instance: daq1, severity: warning}
            exp_annotations: {summary: "daq1 cannot reach Kafka, and samples wait in its spool"}
      - {eval_time: 4m, alertname: IngestdKafkaAway}

  - interval: 1m
    input_series:
      - {series: 'ingestd_feed_silent{instance="daq1", feed="mirnov"}', values: 0 1 0}
    alert_rule_test:
      - {eval_time: 0m, alertname: IngestdFeedSilent}
      - eval_time: 1m
        alertname: IngestdFeedSilent
        exp_alerts:
          - exp_labels: {instance: daq1, feed: mirnov, severity: critical}
            exp_annotations: {summary: "The feed mirnov is silent"}
      - {eval_time: 2m, alertname: IngestdFeedSilent}

  - interval: 1m
    input_series:
      - {series: 'ingestd_spool_full_in_seconds{instance="daq1"}', values: 9000 660 600 Inf}
    alert_rule_test:
      - {eval_time: 1m, alertname: IngestdSpoolFilling}
      - eval_time: 2m
        alertname: IngestdSpoolFilling
        exp_alerts:
          - exp_labels: {instance: daq1, severity: warning}
            exp_annotations: {summary: "The spool of daq1 will be full in 10m 0s"}
      - {eval_time: 3m, alertname: IngestdSpoolFilling}

  - interval: 1m
    input_series:
      - {series: 'ingestd_spool_full{instance="daq1"}', values: 0 1 0}
    alert_rule_test:
      - {eval_time: 0m, alertname: IngestdSpoolFull}
      - eval_time: 1m
        alertname: IngestdSpoolFull
        exp_alerts:
          - exp_labels: {instance: daq1, severity: critical}
            exp_annotations: {summary: "The spool of daq1 is full, or nearly"}
      - {eval_time: 2m, alertname: IngestdSpoolFull}

  - interval: 1m
    input_series:
      - {series: 'ingestd_tiering_overdue{instance="daq1", topic="t"}', values: 1 1 0}
      - {series: 'ingestd_tiering_margin_seconds{instance="daq1", topic="t"}', values: 70 40 25}
      - {series: 'ingestd_tiering_lag_seconds{instance="daq1", topic="t"}', values: 30 60 75}
    alert_rule_test:
      - {eval_time: 0m, alertname: IngestdTieringNearRetention}
      - eval_time: 1m
        alertname: IngestdTieringNearRetention
        exp_alerts:
          - exp_labels: {instance: daq1, topic: t, severity: critical}
            exp_annotations: {summary: "Kafka may drop records of t before they are in Parquet"}
      - {eval_time: 2m, alertname: IngestdTieringNearRetention}

  - interval: 1m
    input_series:
      - {series: 'ingestd_samples_lost_total{instance="daq1", feed="mirnov", reason="gap"}', values: _ 5+0x20}
    alert_rule_test:
      - {eval_time: 0m, alertname: IngestdSamplesLost}
      - eval_time: 1m
        alertname: IngestdSamplesLost
        exp_alerts:
          - exp_labels: {instance: daq1, feed: mirnov, reason: gap, severity: critical}
            exp_annotations: {summary: "The feed mirnov lost samples: gap"}
      - {eval_time: 12m, alertname: IngestdSamplesLost}

  - interval: 1m
    input_series:
      - {series: 'ingestd_dead_letters_total{instance="daq1", topic="t", reason="syntax"}', values: 1+0x14 2+0x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: IngestdDeadLetters}
      - eval_time: 15m
        alertname: IngestdDeadLetters
        exp_alerts:
          - exp_labels: {instance: daq1, topic: t, reason: syntax, severity: warning}
            exp_annotations: {summary: "Input for t was set aside: syntax"}
      - {eval_time: 26m, alertname: IngestdDeadLetters}

  - interval: 1m
    input_series:
      - {series: 'ingestd_reload_refused{instance="daq1"}', values: 0 1 0}
    alert_rule_test:
      - {eval_time: 0m, alertname: IngestdReloadRefused}
      - eval_time: 1m
        alertname: IngestdReloadRefused
        exp_alerts:
          - exp_labels: {instance: daq1, severity: warning}
            exp_annotations: {summary: "daq1 refused its new config"}
      - {eval_time: 2m, alertname: IngestdReloadRefused}

  - interval: 1m
    input_series:
      - {series: 'ingestd_problems{instance="daq1"}', values: 2+0x5 0}
    alert_rule_test:
      - {eval_time: 4m, alertname: IngestdProblem}
      - eval_time: 5m
        alertname: IngestdProblem
        exp_alerts:
          - exp_labels: {instance: daq1, severity: warning}
            exp_annotations: {summary: "daq1 has had a problem for five minutes"}
      - {eval_time: 6m, alertname: IngestdProblem}

  - interval: 1m
    input_series:
      - {series: 'ingestd_cold_away{instance="daq1"}', values: 0 1 1 0}
    alert_rule_test:
      - {eval_time: 1m, alertname: IngestdColdStoreAway}
      - eval_time: 2m
        alertname: IngestdColdStoreAway
        exp_alerts:
          - exp_labels: {instance: daq1, severity: warning}
            exp_annotations: {summary: "The cold store of daq1 is away, or is not its archive"}
      - {eval_time: 3m, alertname: IngestdColdStoreAway}

  - interval: 1m
    input_series:
      - {series: 'ingestd_cold_damaged_files{instance="daq1"}', values: 0 2 0}
    alert_rule_test:
      - {eval_time: 0m, alertname: IngestdColdFileDamaged}
      - eval_time: 1m
        alertname: IngestdColdFileDamaged
        exp_alerts:
          - exp_labels: {instance: daq1, severity: critical}
            exp_annotations: {summary: "daq1 cannot read 2 of its cold files"}
      - {eval_time: 2m, alertname: IngestdColdFileDamaged}

  - interval: 1m
    input_series:
      - {series: 'ingestd_open_gaps{instance="daq1", topic="t"}', values: 0 1 2 0}
      - {series: 'ingestd_open_gap_samples{instance="daq1", topic="t"}', values: 0 0 5000000 0}
    alert_rule_test:
      - {eval_time: 0m, alertname: IngestdGap}
      - eval_time: 1m
        alertname: IngestdGap
        exp_alerts:
          - exp_labels: {instance: daq1, topic: t, severity: critical}
            exp_annotations: {summary: "t has lost samples that were acknowledged"}
      - eval_time: 2m
        alertname: IngestdGap
        exp_alerts:
          - exp_labels: {instance: daq1, topic: t, severity: critical}
            exp_annotations: {summary: "t has lost at least 5000000 samples that were acknowledged"}
      - {eval_time: 3m, alertname: IngestdGap}
