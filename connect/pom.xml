<?xml version="1.0" encoding="UTF-8"?>
<!--
  Pins the Kafka and Debezium jars. Each profile copies one class path:

    mvn -P kafka package       target/kafka: broker, worker and tools
    mvn -P debezium package    target/plugins/debezium-postgres: for the worker's plugin.path
-->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>outbox</groupId>
  <artifactId>connect</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <properties>
    <kafka.version>4.4.0</kafka.version>
    <!-- Never below 3.7: older releases can lose rows when a task restarts. -->
    <debezium.version>3.7.1.Final</debezium.version>
    <log4j.version>2.26.1</log4j.version>
  </properties>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
        <executions>
          <execution>
            <phase>package</phase>
            <goals><goal>copy-dependencies</goal></goals>
            <configuration>
              <includeScope>runtime</includeScope>
              <outputDirectory>${project.build.directory}/${jars.folder}</outputDirectory>
              <excludeArtifactIds>${jars.excluded}</excludeArtifactIds>
            </configuration>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>

  <profiles>
    <profile>
      <id>kafka</id>
      <properties>
        <jars.folder>kafka</jars.folder>
        <jars.excluded>none</jars.excluded>
      </properties>
      <dependencies>
        <dependency>
          <groupId>org.apache.kafka</groupId>
          <artifactId>kafka_2.13</artifactId>
          <version>${kafka.version}</version>
        </dependency>
        <dependency>
          <groupId>org.apache.kafka</groupId>
          <artifactId>connect-runtime</artifactId>
          <version>${kafka.version}</version>
        </dependency>
        <dependency>
          <groupId>org.apache.kafka</groupId>
          <artifactId>kafka-tools</artifactId>
          <version>${kafka.version}</version>
        </dependency>
        <dependency>
          <groupId>org.apache.logging.log4j</groupId>
          <artifactId>log4j-core</artifactId>
          <version>${log4j.version}</version>
        </dependency>
        <dependency>
          <groupId>org.apache.logging.log4j</groupId>
          <artifactId>log4j-slf4j-impl</artifactId>
          <version>${log4j.version}</version>
        </dependency>
      </dependencies>
    </profile>

    <profile>
      <id>debezium</id>
      <properties>
        <jars.folder>plugins/debezium-postgres</jars.folder>
        <!-- The worker brings these; a second copy inside a plugin clashes with its own. -->
        <jars.excluded>kafka-clients,connect-api,slf4j-api,jakarta.ws.rs-api,zstd-jni,lz4-java,snappy-java</jars.excluded>
      </properties>
      <dependencies>
        <dependency>
          <groupId>io.debezium</groupId>
          <artifactId>debezium-connector-postgres</artifactId>
          <version>${debezium.version}</version>
        </dependency>
      </dependencies>
    </profile>
  </profiles>
</project>
