package example;

import jakarta.persistence.Entity;
import jakarta.persistence.GeneratedValue;
import jakarta.persistence.Id;
import jakarta.persistence.Table;
import java.util.UUID;
import org.hibernate.annotations.ColumnTransformer;
import org.hibernate.annotations.Immutable;

/** Maps only the columns that it sets: Hibernate would send NULL for the others, in place of their defaults. */
@Entity
@Immutable
@Table(schema = "outbox", name = "events")
class OutboxEvent {
    // Made in Java, so that Hibernate reads nothing back: a writer may only insert.
    @Id @GeneratedValue UUID id;
    String aggregateType;
    String aggregateId;
    String eventType;
    @ColumnTransformer(write = "?::jsonb") String payload;

    protected OutboxEvent() {}

    OutboxEvent(String aggregateType, String aggregateId, String eventType, String payload) {
        this.aggregateType = aggregateType;
        this.aggregateId = aggregateId;
        this.eventType = eventType;
        this.payload = payload;
    }
}
