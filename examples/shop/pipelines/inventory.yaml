# The inventory service's events, and who reads them.
name: inventory
database:
  url: ${INVENTORY_DATABASE_URL}
kafka:
  brokers: ${OUTBOX_KAFKA_BROKERS}
connect:
  url: ${OUTBOX_CONNECT_URL}
  database:
    password: ${env:OUTBOX_DATABASE_PASSWORD}
routes:
  inventory: {topic: inventory-events, partitions: 6}
consumers:
  orders:
    topics: [inventory-events]
    database: ${ORDERS_DATABASE_URL}
