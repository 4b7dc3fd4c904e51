package record

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Spring Kafka's headers, after one of its two prefixes.
const (
	dltPrefix   = "kafka_dlt-"
	retryPrefix = "kafka_" // what @RetryableTopic writes

	originalTopic         = "original-topic"
	originalPartition     = "original-partition"
	originalOffset        = "original-offset"
	originalTimestamp     = "original-timestamp"
	originalTimestampType = "original-timestamp-type"
	originalGroup         = "original-consumer-group"
	exceptionClass        = "exception-fqcn"
	exceptionCauseClass   = "exception-cause-fqcn"
	exceptionMessage      = "exception-message"
	exceptionStack        = "exception-stacktrace"
)

// headerOmitted marks a dead letter that only points at its event, which was too big to copy.
const headerOmitted = "outbox_dlt-omitted"

// Together with the header names these stay within failureRoom.
const (
	maxNameBytes    = 1 << 10
	maxMessageBytes = 8 << 10
	maxStackBytes   = 16 << 10
)

const maxTopicName = 249

var illegalInTopic = regexp.MustCompile(`[^a-zA-Z0-9._-]`)

// DeadLetterTopic returns <topic>.<group>.DLT. A group's name may hold any character and be of any
// length, so where that is no legal topic the name is made one, with a hash to keep it distinct.
func DeadLetterTopic(topic, group string) string {
	const suffix = ".DLT"
	name := topic + "." + group
	legal := illegalInTopic.ReplaceAllString(name, "_")
	if legal == name && len(name)+len(suffix) <= maxTopicName {
		return name + suffix
	}
	sum := sha256.Sum256([]byte(name))
	tail := fmt.Sprintf("-%x%s", sum[:4], suffix)
	return legal[:min(len(legal), maxTopicName-len(tail))] + tail
}

// DeadLetter is a record that a group could not handle, and why.
type DeadLetter struct {
	// Original needs its Topic, Partition, Offset, Timestamp, Key, Value and Headers.
	Original *kgo.Record
	Group    string
	// Class is the kind of failure: where Spring puts the exception's class.
	Class   string
	Message string
	Stack   string
	// Omitted is set by ParseDeadLetter when Original lacks the value, which was too big to copy.
	Omitted bool
}

// Record returns the record for the group's dead-letter topic, in Spring Kafka's form. As an
// uncompressed batch of its own it takes at most limit bytes, the topic's max.message.bytes.
//
// Under DeadLetterLimit that leaves any event of ours whole. With less room, the stack trace goes
// first, then most of the message, the value, and last the key and the event's own headers. What
// remains points at the original, and fits in 2 KiB.
func (d DeadLetter) Record(limit int) *kgo.Record {
	const brief = 256
	r := &kgo.Record{Topic: DeadLetterTopic(d.Original.Topic, d.Group), Key: d.Original.Key, Value: d.Original.Value}
	// Like Spring, keep the trail of earlier origins and replace the description of the failure.
	carried := slices.DeleteFunc(slices.Clone(d.Original.Headers), func(h kgo.RecordHeader) bool {
		return strings.HasPrefix(h.Key, dltPrefix+"exception-") || h.Key == headerOmitted
	})
	fits := func(headers ...[]kgo.RecordHeader) bool {
		r.Headers = slices.Concat(headers...)
		return BatchSize(r) <= limit
	}
	short := d.headers(brief, brief, 0)
	if fits(carried, d.headers(maxNameBytes, maxMessageBytes, maxStackBytes)) ||
		fits(carried, d.headers(maxNameBytes, maxMessageBytes, 0)) ||
		fits(carried, short) {
		return r
	}
	r.Value = nil
	omitted := []kgo.RecordHeader{{Key: headerOmitted, Value: []byte("value")}}
	if !fits(carried, short, omitted) {
		r.Key, r.Headers = nil, slices.Concat(short, omitted)
	}
	return r
}

func (d DeadLetter) headers(nameBytes, messageBytes, stackBytes int) []kgo.RecordHeader {
	o := d.Original
	timestampType := "CreateTime"
	if o.Attrs.TimestampType() > 0 {
		timestampType = "LogAppendTime"
	}
	return []kgo.RecordHeader{
		{Key: dltPrefix + exceptionClass, Value: []byte(Excerpt(d.Class, nameBytes))},
		{Key: dltPrefix + exceptionMessage, Value: []byte(Excerpt(d.Message, messageBytes))},
		{Key: dltPrefix + exceptionStack, Value: []byte(Excerpt(d.Stack, stackBytes))},
		{Key: dltPrefix + originalTopic, Value: []byte(o.Topic)},
		{Key: dltPrefix + originalPartition, Value: binary.BigEndian.AppendUint32(nil, uint32(o.Partition))},
		{Key: dltPrefix + originalOffset, Value: binary.BigEndian.AppendUint64(nil, uint64(o.Offset))},
		{Key: dltPrefix + originalTimestamp, Value: binary.BigEndian.AppendUint64(nil, uint64(o.Timestamp.UnixMilli()))},
		{Key: dltPrefix + originalTimestampType, Value: []byte(timestampType)},
		{Key: dltPrefix + originalGroup, Value: []byte(Excerpt(d.Group, nameBytes))},
	}
}

// BatchSize is an upper bound on the size of an uncompressed batch that holds only r.
func BatchSize(r *kgo.Record) int {
	const batchAndRecordFraming = 128
	size := batchAndRecordFraming + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += 2*binary.MaxVarintLen32 + len(h.Key) + len(h.Value)
	}
	return size
}

// Excerpt returns at most limit bytes of s, as text that PostgreSQL can store.
func Excerpt(s string, limit int) string {
	const ellipsis = "…"
	if s = storable(s[:min(len(s), limit+1)]); len(s) <= limit {
		return s
	}
	if limit < len(ellipsis) {
		return ""
	}
	return strings.ToValidUTF8(s[:limit-len(ellipsis)], "") + ellipsis
}

// ParseDeadLetter reads a record of a dead-letter topic that we or Spring Kafka wrote, through
// DeadLetterPublishingRecoverer or @RetryableTopic. Original comes back without the headers that
// dead-lettering added.
func ParseDeadLetter(r *kgo.Record) (DeadLetter, error) {
	prefix := dltPrefix
	if Header(r, prefix+originalTopic) == nil {
		prefix = retryPrefix
	}
	// Each hop appends its origin. The last is the topic whose consumer wrote this record, except
	// along a chain of retry topics, where the first is the one that events are sent to.
	origin := func(name string) []byte {
		first := slices.IndexFunc(r.Headers, func(h kgo.RecordHeader) bool { return h.Key == prefix+name })
		if prefix == retryPrefix && first >= 0 {
			return r.Headers[first].Value
		}
		return Header(r, prefix+name)
	}
	topic, partition, offset := origin(originalTopic), origin(originalPartition), origin(originalOffset)
	if len(topic) == 0 {
		return DeadLetter{}, errors.New("not a dead letter: it has no header " + dltPrefix + originalTopic)
	}
	if len(partition) != 4 || len(offset) != 8 {
		return DeadLetter{}, fmt.Errorf("its headers %[1]s%[2]s and %[1]s%[3]s are not big-endian integers of 4 and 8 bytes",
			prefix, originalPartition, originalOffset)
	}
	original := &kgo.Record{
		Topic:     string(topic),
		Partition: int32(binary.BigEndian.Uint32(partition)),
		Offset:    int64(binary.BigEndian.Uint64(offset)),
		Timestamp: r.Timestamp,
		Key:       r.Key,
		Value:     r.Value,
		Headers:   slices.DeleteFunc(slices.Clone(r.Headers), addedByDeadLettering),
	}
	if millis := origin(originalTimestamp); len(millis) == 8 {
		original.Timestamp = time.UnixMilli(int64(binary.BigEndian.Uint64(millis)))
	}
	failure := func(name string) string {
		return cmp.Or(string(Header(r, prefix+name)), string(Header(r, prefix+"key-"+name)))
	}
	return DeadLetter{
		Original: original,
		Group:    string(Header(r, dltPrefix+originalGroup)),
		// Spring wraps whatever a listener throws, so the cause is the class that tells.
		Class:   cmp.Or(failure(exceptionCauseClass), failure(exceptionClass)),
		Message: failure(exceptionMessage),
		Stack:   failure(exceptionStack),
		Omitted: Header(r, headerOmitted) != nil,
	}, nil
}

func addedByDeadLettering(h kgo.RecordHeader) bool {
	prefixes := []string{
		dltPrefix, retryPrefix + "original-", retryPrefix + "exception-", retryPrefix + "key-exception-", "retry_topic-", headerOmitted,
	}
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(h.Key, prefix) })
}

// Replay returns the record that sends the event to its topic and partition again. It carries the
// event's age, so a group that has since pruned its claim does not apply it twice.
func (d DeadLetter) Replay() *kgo.Record {
	o := d.Original
	r := &kgo.Record{Topic: o.Topic, Partition: o.Partition, Key: o.Key, Value: o.Value, Headers: slices.Clone(o.Headers)}
	if Header(o, HeaderInsertedAt) == nil {
		r.Headers = append(r.Headers, insertedAtHeader(o.Timestamp))
	}
	return r
}
