# The stack of outbox-ctl dev, for Docker Compose. It is for a workstation: the
# password is public, and ports are published on loopback only.
#
#   docker compose -f compose/compose.yaml up --build --wait postgres kafka connect
#   . compose/env.sh
#   outbox-ctl apply -f compose/outbox.yaml
#   docker compose -f compose/compose.yaml up --build --detach serve prometheus grafana

name: outbox

services:
  postgres:
    image: postgres:18
    command: >-
      postgres -c wal_level=logical -c max_replication_slots=20 -c max_wal_senders=20
      -c max_connections=200 -c max_slot_wal_keep_size=10GB
    environment:
      POSTGRES_PASSWORD: outbox-local
    ports: ["127.0.0.1:5432:5432"]
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      # Over TCP: the server that initialises the data answers on its socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]
      interval: 2s
      start_period: 1m

  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # Containers reach the broker at kafka:19092, and the host at 127.0.0.1:9092.
      KAFKA_LISTENERS: PLAINTEXT://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_DEFAULT_REPLICATION_FACTOR: 1
      KAFKA_MIN_INSYNC_REPLICAS: 1
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 3
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: 3
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_BROKER_SESSION_TIMEOUT_MS: 6000
      KAFKA_BROKER_HEARTBEAT_INTERVAL_MS: 1000
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 10s
      timeout: 30s
      start_period: 2m

  connect:
    build: ../connect
    environment:
      BOOTSTRAP_SERVERS: kafka:19092
      OUTBOX_DATABASE_PASSWORD: outbox-local
      JDK_JAVA_OPTIONS: -Xmx1g
    ports: ["127.0.0.1:8083:8083"]
    depends_on:
      kafka: {condition: service_healthy}
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://localhost:8083/health"]
      interval: 5s
      timeout: 15s
      start_period: 2m

  # The status page is at http://localhost:9780.
  serve:
    build: ..
    command: [serve, --file, /outbox.yaml, --listen, ":9780"]
    environment:
      OUTBOX_DATABASE_URL: postgres://postgres:outbox-local@postgres:5432/postgres?sslmode=disable
      OUTBOX_KAFKA_BROKERS: kafka:19092
      OUTBOX_CONNECT_URL: http://connect:8083
    ports: ["127.0.0.1:9780:9780"]
    volumes: ["./outbox.yaml:/outbox.yaml:ro"]

  # The alerts are at http://localhost:9090/alerts.
  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro"]
    healthcheck:
      test: [CMD, wget, --quiet, --spider, "http://127.0.0.1:9090/-/ready"]
      interval: 5s
      start_period: 1m

  # The dashboard is at http://localhost:3000.
  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/outbox.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    healthcheck:
      test: [CMD, wget, --quiet, --spider, "http://127.0.0.1:3000/api/health"]
      interval: 5s
      start_period: 1m

volumes:
  postgres:
  kafka:
