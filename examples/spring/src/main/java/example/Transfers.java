package example;

import jakarta.persistence.EntityManager;
import jakarta.persistence.LockModeType;
import org.springframework.http.HttpStatus;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.server.ResponseStatusException;
import tools.jackson.databind.json.JsonMapper;

/** Writes events. */
@RestController
class Transfers {
    private final EntityManager entities;
    private final JsonMapper json;

    Transfers(EntityManager entities, JsonMapper json) {
        this.entities = entities;
        this.json = json;
    }

    @PostMapping("/accounts/{id}/transfers")
    @Transactional
    BalanceChanged transfer(@PathVariable String id, @RequestParam long cents) {
        // Lock first. Hibernate flushes inserts before updates, so the update's own lock
        // would come after the event, too late to keep the account's events in order.
        var account = entities.find(Account.class, id, LockModeType.PESSIMISTIC_WRITE);
        if (account == null) {
            throw new ResponseStatusException(HttpStatus.NOT_FOUND);
        }
        account.balance = Math.addExact(account.balance, cents); // An overdraft fails the table's check, and takes the event with it.

        var change = new BalanceChanged(cents, account.balance);
        entities.persist(new OutboxEvent("account", id, "BalanceChanged", json.writeValueAsString(change)));
        return change;
    }
}
