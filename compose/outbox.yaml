# A pipeline on the Compose stack. On the host, env.sh sets the variables.
name: orders
database:
  url: ${OUTBOX_DATABASE_URL}
kafka:
  brokers: ${OUTBOX_KAFKA_BROKERS}
connect:
  url: ${OUTBOX_CONNECT_URL}
  # The worker reaches PostgreSQL over the Compose network, and has the password in its own environment.
  database:
    host: postgres
    port: 5432
    password: ${env:OUTBOX_DATABASE_PASSWORD}
routes:
  order: {topic: order-events}
