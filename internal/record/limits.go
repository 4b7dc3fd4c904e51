package record

// DefaultMaxEventSize is the default bound on the bytes of an event's key, payload and header values.
// The limits derived from it stay under a broker's default message.max.bytes, 1,048,588.
const DefaultMaxEventSize = 1_000_000

const (
	// framingRoom holds what an event's size leaves out: header names, length prefixes, the batch
	// header, and the headers that a re-send or a tracing agent adds.
	framingRoom = 2 << 10
	// codecRoom holds a compression format's own header and trailer.
	codecRoom = 1 << 10
	// failureRoom holds the headers that describe a failure, at their longest.
	failureRoom = 32 << 10
)

// ProducerLimit is the largest uncompressed batch that a producer must accept so that every event
// of up to maxEventSize bytes can be sent: max.request.size, or kgo.ProducerBatchMaxBytes.
func ProducerLimit(maxEventSize int) int {
	return maxEventSize + framingRoom
}

// TopicLimit is a topic's max.message.bytes. A broker measures a batch after compression, which
// grows incompressible data a little. Whatever the producer accepts the topic must accept too, or
// later events of the same key overtake the refused one.
func TopicLimit(maxEventSize int) int {
	uncompressed := ProducerLimit(maxEventSize)
	return uncompressed + uncompressed/128 + codecRoom
}

// DeadLetterLimit is a dead-letter topic's max.message.bytes: any event, and why it failed.
func DeadLetterLimit(maxEventSize int) int {
	return TopicLimit(maxEventSize) + failureRoom
}
