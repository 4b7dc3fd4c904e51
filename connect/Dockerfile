# A Kafka Connect worker with Debezium, from the same jars and settings as outbox-ctl dev.
#
#   docker build -t outbox-connect connect
#   docker run -e BOOTSTRAP_SERVERS=kafka:9092 outbox-connect

FROM maven:3.9-eclipse-temurin-21 AS jars
WORKDIR /build
COPY pom.xml .
RUN mvn --batch-mode --strict-checksums -P kafka package \
 && mvn --batch-mode --strict-checksums -P debezium package

FROM eclipse-temurin:21-jre
# curl is for health checks: GET /health.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends curl \
 && rm -rf /var/lib/apt/lists/*
WORKDIR /opt/connect
COPY --from=jars /build/target/kafka kafka
COPY --from=jars /build/target/plugins plugins
COPY worker.properties log4j2.properties start-worker ./
USER 10001
EXPOSE 8083
ENTRYPOINT ["/opt/connect/start-worker"]
