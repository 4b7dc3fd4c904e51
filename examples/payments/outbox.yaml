name: payments
database:
  url: ${OUTBOX_DATABASE_URL}
kafka:
  brokers: ${OUTBOX_KAFKA_BROKERS}
connect:
  url: ${OUTBOX_CONNECT_URL}
routes:
  payment: {topic: payments-events, partitions: 3}
consumers:
  payments-ledger:
    topics: [payments-events]
    database: ${OUTBOX_DATABASE_URL}
  payments-payouts:
    topics: [payments-events]
    database: ${OUTBOX_DATABASE_URL}
