# shellcheck shell=sh
# The Compose stack's addresses, as seen from the host.
export OUTBOX_DATABASE_URL='postgres://postgres:outbox-local@127.0.0.1:5432/postgres?sslmode=disable'
export OUTBOX_KAFKA_BROKERS='127.0.0.1:9092'
export OUTBOX_CONNECT_URL='http://127.0.0.1:8083'
