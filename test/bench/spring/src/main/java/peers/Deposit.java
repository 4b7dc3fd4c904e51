package peers;

import java.nio.charset.StandardCharsets;
import java.util.UUID;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import tools.jackson.databind.ObjectReader;
import tools.jackson.databind.json.JsonMapper;

/** The payload of the benchmark's events. */
record Deposit(long account, long amount) {
    static final String EFFECT = "update accounts set balance = balance + ?, deposits = deposits + 1 where id = ?";

    private static final ObjectReader READER = JsonMapper.shared().readerFor(Deposit.class);

    static Deposit of(ConsumerRecord<byte[], byte[]> record) {
        return READER.readValue(record.value());
    }

    static UUID id(ConsumerRecord<byte[], byte[]> record) {
        return UUID.fromString(new String(record.headers().lastHeader("id").value(), StandardCharsets.UTF_8));
    }
}
