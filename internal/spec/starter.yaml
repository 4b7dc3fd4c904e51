# yaml-language-server: $schema=outbox.schema.json
name: {{.Name}}

database:
  url: ${OUTBOX_DATABASE_URL}
  # writers: [app]                  # the roles that may insert events

kafka:
  brokers: ${OUTBOX_KAFKA_BROKERS}
  # tls: true
  # sasl: {mechanism: SCRAM-SHA-512, user: outbox, password: "${KAFKA_PASSWORD}"}

{{if eq .Relay "polling" -}}
relay: polling                      # published by outbox-ctl serve
{{- else -}}
connect:
  url: ${OUTBOX_CONNECT_URL}
  # database:                       # how Connect logs in; the default is database.url's login
  #   user: debezium
  #   password: ${env:OUTBOX_DATABASE_PASSWORD}   # resolved on the workers
{{- end}}

routes:                             # by aggregate_type; the table refuses any other
  order:
    topic: order-events
    partitions: 6

# consumers:                        # by group
#   inventory:
#     topics: [order-events]
#     database: ${INVENTORY_DATABASE_URL}
