name: bank
database:
  url: ${OUTBOX_DATABASE_URL}
kafka:
  brokers: ${OUTBOX_KAFKA_BROKERS}
connect:
  url: ${OUTBOX_CONNECT_URL}
routes:
  account: {topic: bank-events, partitions: 3}
consumers:
  bank-statements:
    topics: [bank-events]
    database: ${OUTBOX_DATABASE_URL} # apply puts dedupe.claim here
