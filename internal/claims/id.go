// Package claims derives and prunes the rows that say which events a group has applied.
package claims

import (
	"crypto/sha256"

	"github.com/google/uuid"
)

// ID returns the key under which an event is claimed, as the SQL function dedupe.claim_id does. A UUID stands for
// itself. Any other id is unique only within its topic, and is hashed with it.
func ID(eventID, topic string) uuid.UUID {
	const canonicalLength = 36
	if len(eventID) == canonicalLength {
		if id, err := uuid.Parse(eventID); err == nil {
			return id
		}
	}
	sum := sha256.Sum256([]byte(topic + " " + eventID))
	return uuid.UUID(sum[:16])
}
