package peers;

import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.context.annotation.Profile;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.stereotype.Component;
import org.springframework.transaction.annotation.Transactional;

/** The idempotent consumer as it is usually written: a transaction for each record. */
@Component
@Profile("usual")
public class UsualListener {
    private final JdbcTemplate jdbc;
    private final long workMillis;

    UsualListener(JdbcTemplate jdbc, @Value("${work-millis}") long workMillis) {
        this.jdbc = jdbc;
        this.workMillis = workMillis;
    }

    @KafkaListener(topics = "${topic}")
    @Transactional
    public void receive(ConsumerRecord<byte[], byte[]> record) throws InterruptedException {
        if (jdbc.update("insert into processed (id) values (?) on conflict do nothing", Deposit.id(record)) == 0) {
            return;
        }
        if (workMillis > 0) {
            Thread.sleep(workMillis);
        }
        Deposit deposit = Deposit.of(record);
        jdbc.update(Deposit.EFFECT, deposit.amount(), deposit.account());
    }
}
