package peers;

import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;

/** Runs one of the listeners, chosen by the active profile. */
@SpringBootApplication
public class Peers {
    public static void main(String[] args) {
        SpringApplication.run(Peers.class, args);
    }
}
