// Package chaos runs the whole product under load while it breaks every part of it, and then checks the promises.
//
//	writers → source (with a standby) → relay → Kafka → group ledger → its database and outbox → relay → Kafka → group report
//
// make test has a short run, make chaos the long ones, and make soak one that looks for growth.
// docs/guarantees.md has the figures.
package chaos
