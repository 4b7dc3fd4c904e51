name: orders

database:
  url: ${OUTBOX_DATABASE_URL}

kafka:
  brokers: ${OUTBOX_KAFKA_BROKERS}

connect:
  url: ${OUTBOX_CONNECT_URL}
  database:
    user: debezium
    password: ${env:OUTBOX_DATABASE_PASSWORD}   # resolved on the workers

routes:
  order: {topic: order-events, partitions: 6}
