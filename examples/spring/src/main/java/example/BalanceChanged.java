package example;

/** The event's payload. */
record BalanceChanged(long cents, long balance) {}
