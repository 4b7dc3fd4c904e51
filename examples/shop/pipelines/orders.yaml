# The order service's events, and who reads them.
name: orders
database:
  url: ${ORDERS_DATABASE_URL}
kafka:
  brokers: ${OUTBOX_KAFKA_BROKERS}
connect:
  url: ${OUTBOX_CONNECT_URL}
  database:
    password: ${env:OUTBOX_DATABASE_PASSWORD} # read by the worker, to which outbox-ctl dev gives it
routes:
  order: {topic: order-events, partitions: 6}
consumers:
  inventory:
    topics: [order-events]
    database: ${INVENTORY_DATABASE_URL}
