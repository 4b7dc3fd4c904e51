// Package bench measures outbox beside its peers, in one run on one stack. Run it with make bench; it needs Linux.
//
// A source takes events from a table to a topic, and a sink takes them from the topic to rows of accounts. Each
// benchmark gives its contenders turns in rotation, and a turn counts only if every event had its effect once.
// docs/performance.md has the method and the figures.
package bench
