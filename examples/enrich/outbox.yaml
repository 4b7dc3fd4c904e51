name: sales
database:
  url: ${OUTBOX_DATABASE_URL}
kafka:
  brokers: ${OUTBOX_KAFKA_BROKERS}
connect:
  url: ${OUTBOX_CONNECT_URL}
routes:
  sale: {topic: sales-events, partitions: 3}
consumers:
  sales-report:
    topics: [sales-enriched] # no route leads here, so "enrich topic" creates it
    database: ${OUTBOX_DATABASE_URL}
