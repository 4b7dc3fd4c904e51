rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a check that fails from the tenth minute on raises its alert, and one that fails for a moment raises none
    interval: 1m
    input_series:
      - {series: 'outbox_check_failing{pipeline="delivery-broken", check="delivery"}', values: 0 0 1 0x6 1x40}
      - {series: 'outbox_check_failing{pipeline="publication-broken", check="publication"}', values: 0 0 1 0x6 1x40}
      - {series: 'outbox_check_failing{pipeline="slot-broken", check="slot"}', values: 0 0 1 0x6 1x40}
      - {series: 'outbox_check_failing{pipeline="offset-broken", check="offset"}', values: 0 0 1 0x6 1x40}
      - {series: 'outbox_check_failing{pipeline="connector-broken", check="connector"}', values: 0 0 1 0x6 1x40}
      - {series: 'outbox_check_failing{pipeline="flow-broken", check="flow"}', values: 0 0 1 0x6 1x40}
      - {series: 'outbox_check_failing{pipeline="kafka-broken", check="kafka"}', values: 0 0 1 0x6 1x40}
      - {series: 'outbox_check_failing{pipeline="wal-broken", check="wal"}', values: 0 0 1 0x6 1x40}
      - {series: 'outbox_check_failing{pipeline="long-transaction-broken", check="long_transaction"}', values: 0 0 1 0x6 1x40}
      - {series: 'outbox_check_failing{pipeline="retention-broken", check="retention"}', values: 0 0 1 0x6 1x40}
      - {series: 'outbox_check_failing{pipeline="consumer-broken", check="consumer", group="inventory"}', values: 0 0 1 0x6 1x40}
      - {series: 'outbox_check_failing{pipeline="consumer-retention-broken", check="consumer_retention", group="inventory"}', values: 0 0 1 0x6 1x40}
    alert_rule_test:
      - {alertname: OutboxEventsMissing, eval_time: 2m}
      - alertname: OutboxEventsMissing
        eval_time: 45m
        exp_alerts:
          - exp_labels: {pipeline: delivery-broken, severity: critical}
            exp_annotations:
              summary: Committed events of delivery-broken are missing from Kafka
              runbook: docs/runbook.md#events-are-missing-from-kafka
      - {alertname: OutboxPublicationBroken, eval_time: 2m}
      - alertname: OutboxPublicationBroken
        eval_time: 45m
        exp_alerts:
          - exp_labels: {pipeline: publication-broken, severity: critical}
            exp_annotations:
              summary: The publication of publication-broken no longer carries its events
              runbook: docs/runbook.md#the-publication-was-dropped-or-altered
      - {alertname: OutboxSlotBroken, eval_time: 2m}
      - alertname: OutboxSlotBroken
        eval_time: 45m
        exp_alerts:
          - exp_labels: {pipeline: slot-broken, severity: critical}
            exp_annotations:
              summary: The slot of slot-broken is missing, lost or has no reader
              runbook: docs/runbook.md#the-slot-is-missing-lost-or-inactive
      - {alertname: OutboxOffsetMismatch, eval_time: 2m}
      - alertname: OutboxOffsetMismatch
        eval_time: 45m
        exp_alerts:
          - exp_labels: {pipeline: offset-broken, severity: critical}
            exp_annotations:
              summary: The stored offset of offset-broken does not fit its database
              runbook: docs/runbook.md#the-offset-does-not-fit-the-slot-or-the-database
      - {alertname: OutboxConnectorDown, eval_time: 2m}
      - alertname: OutboxConnectorDown
        eval_time: 45m
        exp_alerts:
          - exp_labels: {pipeline: connector-broken, severity: critical}
            exp_annotations:
              summary: The connector of connector-broken has failed, is paused or is missing
              runbook: docs/runbook.md#the-connector-has-failed-is-paused-or-is-missing
      - {alertname: OutboxNotFlowing, eval_time: 2m}
      - alertname: OutboxNotFlowing
        eval_time: 45m
        exp_alerts:
          - exp_labels: {pipeline: flow-broken, severity: critical}
            exp_annotations:
              summary: Events of flow-broken do not reach Kafka
              runbook: docs/runbook.md#nothing-flows
      - {alertname: OutboxServerUnreachable, eval_time: 2m}
      - alertname: OutboxServerUnreachable
        eval_time: 45m
        exp_alerts:
          - exp_labels: {pipeline: kafka-broken, check: kafka, severity: critical}
            exp_annotations:
              summary: kafka-broken cannot reach a server (kafka)
              runbook: docs/runbook.md#a-server-is-unreachable
      - {alertname: OutboxSlotNearCap, eval_time: 2m}
      - alertname: OutboxSlotNearCap
        eval_time: 45m
        exp_alerts:
          - exp_labels: {pipeline: wal-broken, severity: critical}
            exp_annotations:
              summary: The slot of wal-broken is about to be lost
              runbook: docs/runbook.md#wal-is-piling-up
      - {alertname: OutboxLongTransaction, eval_time: 2m}
      - alertname: OutboxLongTransaction
        eval_time: 45m
        exp_alerts:
          - exp_labels: {pipeline: long-transaction-broken, severity: warning}
            exp_annotations:
              summary: An open transaction holds back the WAL of long-transaction-broken
              runbook: docs/runbook.md#a-long-transaction-holds-wal
      - {alertname: OutboxRetentionNotEnforced, eval_time: 2m}
      - alertname: OutboxRetentionNotEnforced
        eval_time: 45m
        exp_alerts:
          - exp_labels: {pipeline: retention-broken, severity: warning}
            exp_annotations:
              summary: retention-broken keeps rows past their retention
              runbook: docs/runbook.md#the-table-keeps-growing
      - {alertname: OutboxConsumerStalled, eval_time: 2m}
      - alertname: OutboxConsumerStalled
        eval_time: 45m
        exp_alerts:
          - exp_labels: {pipeline: consumer-broken, group: inventory, severity: critical}
            exp_annotations:
              summary: Group inventory of consumer-broken has stalled
              runbook: docs/runbook.md#a-consumer-has-stalled
      - {alertname: OutboxConsumerFallingOff, eval_time: 2m}
      - alertname: OutboxConsumerFallingOff
        eval_time: 45m
        exp_alerts:
          - exp_labels: {pipeline: consumer-retention-broken, group: inventory, severity: critical}
            exp_annotations:
              summary: Kafka is about to delete events that group inventory of consumer-retention-broken has not read
              runbook: docs/runbook.md#a-consumer-is-about-to-fall-off-the-topic

  - name: two instances raise one alert
    interval: 1m
    input_series:
      - {series: 'outbox_check_failing{pipeline="orders", check="topics", instance="a"}', values: 1x10}
      - {series: 'outbox_check_failing{pipeline="orders", check="topics", instance="b"}', values: 1x10}
    alert_rule_test:
      - alertname: OutboxNotFlowing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {pipeline: orders, severity: critical}
            exp_annotations:
              summary: Events of orders do not reach Kafka
              runbook: docs/runbook.md#nothing-flows

  - name: a slot that fills is told from one that moves
    interval: 1m
    input_series:
      - {series: 'outbox_slot_room_bytes{pipeline="orders"}', values: 10000000000-100000000x60}
      - {series: 'outbox_slot_room_bytes{pipeline="calm"}', values: 10000000000-1000000x60}
      - {series: 'outbox_slot_retained_bytes{pipeline="orders"}', values: 11000000000x60}
      - {series: 'outbox_slot_retained_bytes{pipeline="calm"}', values: 10000000000x60}
    alert_rule_test:
      - alertname: OutboxSlotFilling
        eval_time: 30m
        exp_alerts:
          - exp_labels: {pipeline: orders, severity: warning}
            exp_annotations:
              summary: The slot of orders will reach its cap within four hours
              runbook: docs/runbook.md#wal-is-piling-up
      - alertname: OutboxWALRetained
        eval_time: 30m
        exp_alerts:
          - exp_labels: {pipeline: orders, severity: warning}
            exp_annotations:
              summary: The slot of orders retains more than 10 GiB of WAL
              runbook: docs/runbook.md#wal-is-piling-up

  - name: a lag that grows raises its alert only once it is long
    interval: 1m
    input_series:
      - {series: 'outbox_oldest_pending_seconds{pipeline="orders"}', values: 0+30x20}
      - {series: 'outbox_group_lag_seconds{pipeline="orders", group="inventory"}', values: 0+30x20}
    alert_rule_test:
      - {alertname: OutboxRelayBehind, eval_time: 10m}
      - alertname: OutboxRelayBehind
        eval_time: 20m
        exp_alerts:
          - exp_labels: {pipeline: orders, severity: warning}
            exp_annotations:
              summary: Events of orders take more than five minutes to reach Kafka
              runbook: docs/runbook.md#events-flow-but-late
      - {alertname: OutboxConsumerBehind, eval_time: 10m}
      - alertname: OutboxConsumerBehind
        eval_time: 20m
        exp_alerts:
          - exp_labels: {pipeline: orders, group: inventory, severity: warning}
            exp_annotations:
              summary: Group inventory of orders is more than five minutes behind
              runbook: docs/runbook.md#events-flow-but-late

  - name: dead letters alert until they are dealt with
    interval: 1m
    input_series:
      - {series: 'outbox_group_dead_letters{pipeline="orders", group="inventory"}', values: 3x10 0x10}
    alert_rule_test:
      - alertname: OutboxDeadLetters
        eval_time: 8m
        exp_alerts:
          - exp_labels: {pipeline: orders, group: inventory, severity: warning}
            exp_annotations:
              summary: Group inventory of orders has dead letters
              runbook: docs/runbook.md#there-are-dead-letters
      - {alertname: OutboxDeadLetters, eval_time: 12m}

  - name: a task that keeps failing is told from one that failed once
    interval: 1m
    input_series:
      - {series: 'outbox_task_failures_total{pipeline="orders", task="verify"}', values: 0+1x30}
      - {series: 'outbox_task_failures_total{pipeline="orders", task="prune"}', values: 0 0 1x28}
    alert_rule_test:
      - alertname: OutboxTaskFailing
        eval_time: 17m
        exp_alerts:
          - exp_labels: {pipeline: orders, task: verify, severity: warning}
            exp_annotations:
              summary: The verify task of orders keeps failing
              runbook: docs/runbook.md#serve-is-down-or-a-task-fails

  - name: serve is down once no instance answers, and stale once none looks
    interval: 1m
    input_series:
      - {series: 'up{job="outbox", instance="a"}', values: 0x20}
      - {series: 'up{job="outbox", instance="b"}', values: 1x10 0x10}
      - {series: 'outbox_observed_timestamp_seconds{pipeline="orders"}', values: 0+60x10 600x10}
    alert_rule_test:
      - {alertname: OutboxServeDown, eval_time: 10m}
      - alertname: OutboxServeDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No outbox-ctl serve answers, so every other outbox alert is blind
              runbook: docs/runbook.md#serve-is-down-or-a-task-fails
      - {alertname: OutboxObservationStale, eval_time: 12m}
      - alertname: OutboxObservationStale
        eval_time: 20m
        exp_alerts:
          - exp_labels: {pipeline: orders, severity: warning}
            exp_annotations:
              summary: serve no longer looks at orders
              runbook: docs/runbook.md#serve-is-down-or-a-task-fails
