# Alerts on the metrics of outbox-ctl serve. Each rule aggregates, so two instances raise one alert.
# Test them with: promtool test rules alerts_test.yml
groups:
  - name: outbox
    rules:
      - alert: OutboxEventsMissing
        expr: max by (pipeline) (outbox_check_failing{check="delivery"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Committed events of {{ $labels.pipeline }} are missing from Kafka"
          runbook: docs/runbook.md#events-are-missing-from-kafka

      - alert: OutboxPublicationBroken
        expr: max by (pipeline) (outbox_check_failing{check="publication"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The publication of {{ $labels.pipeline }} no longer carries its events"
          runbook: docs/runbook.md#the-publication-was-dropped-or-altered

      - alert: OutboxSlotBroken
        expr: max by (pipeline) (outbox_check_failing{check="slot"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The slot of {{ $labels.pipeline }} is missing, lost or has no reader"
          runbook: docs/runbook.md#the-slot-is-missing-lost-or-inactive

      - alert: OutboxOffsetMismatch
        expr: max by (pipeline) (outbox_check_failing{check="offset"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The stored offset of {{ $labels.pipeline }} does not fit its database"
          runbook: docs/runbook.md#the-offset-does-not-fit-the-slot-or-the-database

      - alert: OutboxConnectorDown
        expr: max by (pipeline) (outbox_check_failing{check="connector"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The connector of {{ $labels.pipeline }} has failed, is paused or is missing"
          runbook: docs/runbook.md#the-connector-has-failed-is-paused-or-is-missing

      - alert: OutboxNotFlowing
        expr: max by (pipeline) (outbox_check_failing{check=~"flow|topics|table|relay|standby_names"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Events of {{ $labels.pipeline }} do not reach Kafka"
          runbook: docs/runbook.md#nothing-flows

      - alert: OutboxRelayBehind
        expr: max by (pipeline) (outbox_oldest_pending_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Events of {{ $labels.pipeline }} take more than five minutes to reach Kafka"
          runbook: docs/runbook.md#events-flow-but-late

      - alert: OutboxServerUnreachable
        expr: max by (pipeline, check) (outbox_check_failing{check=~"database|kafka|connect|consumer_database"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} cannot reach a server ({{ $labels.check }})"
          runbook: docs/runbook.md#a-server-is-unreachable

      - alert: OutboxSlotNearCap
        expr: max by (pipeline) (outbox_check_failing{check="wal"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The slot of {{ $labels.pipeline }} is about to be lost"
          runbook: docs/runbook.md#wal-is-piling-up

      - alert: OutboxSlotFilling
        expr: min by (pipeline) (predict_linear(outbox_slot_room_bytes[30m], 4 * 3600)) < 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The slot of {{ $labels.pipeline }} will reach its cap within four hours"
          runbook: docs/runbook.md#wal-is-piling-up

      # Without a cap, nothing else warns before the disk is full. Fit the figure to your disk.
      - alert: OutboxWALRetained
        expr: max by (pipeline) (outbox_slot_retained_bytes) > 10 * 2^30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The slot of {{ $labels.pipeline }} retains more than 10 GiB of WAL"
          runbook: docs/runbook.md#wal-is-piling-up

      - alert: OutboxLongTransaction
        expr: max by (pipeline) (outbox_check_failing{check="long_transaction"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An open transaction holds back the WAL of {{ $labels.pipeline }}"
          runbook: docs/runbook.md#a-long-transaction-holds-wal

      - alert: OutboxRetentionNotEnforced
        expr: max by (pipeline) (outbox_check_failing{check="retention"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} keeps rows past their retention"
          runbook: docs/runbook.md#the-table-keeps-growing

      - alert: OutboxConsumerStalled
        expr: max by (pipeline, group) (outbox_check_failing{check="consumer"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Group {{ $labels.group }} of {{ $labels.pipeline }} has stalled"
          runbook: docs/runbook.md#a-consumer-has-stalled

      - alert: OutboxConsumerBehind
        expr: max by (pipeline, group) (outbox_group_lag_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} of {{ $labels.pipeline }} is more than five minutes behind"
          runbook: docs/runbook.md#events-flow-but-late

      - alert: OutboxConsumerFallingOff
        expr: max by (pipeline, group) (outbox_check_failing{check="consumer_retention"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Kafka is about to delete events that group {{ $labels.group }} of {{ $labels.pipeline }} has not read"
          runbook: docs/runbook.md#a-consumer-is-about-to-fall-off-the-topic

      - alert: OutboxDeadLetters
        expr: max by (pipeline, group) (outbox_group_dead_letters) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} of {{ $labels.pipeline }} has dead letters"
          runbook: docs/runbook.md#there-are-dead-letters

      - alert: OutboxTaskFailing
        expr: sum by (pipeline, task) (increase(outbox_task_failures_total[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.task }} task of {{ $labels.pipeline }} keeps failing"
          runbook: docs/runbook.md#serve-is-down-or-a-task-fails

      - alert: OutboxObservationStale
        expr: time() - max by (pipeline) (outbox_observed_timestamp_seconds) > 300
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "serve no longer looks at {{ $labels.pipeline }}"
          runbook: docs/runbook.md#serve-is-down-or-a-task-fails

      - alert: OutboxServeDown
        expr: absent(up{job="outbox"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No outbox-ctl serve answers, so every other outbox alert is blind"
          runbook: docs/runbook.md#serve-is-down-or-a-task-fails
