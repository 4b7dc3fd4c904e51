package relay_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/outbox/outbox/internal/cursor"
	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/relay"
	"github.com/outbox/outbox/internal/spec"
)

func TestRowsAreNotResentPastASettingThatChangesTheirValues(t *testing.T) {
	for key, want := range map[string]error{
		"column.mask.with.8.chars": cursor.ErrUnsupported,
		"binary.handling.mode":     cursor.ErrUnsupported,
		"poll.interval.ms":         nil,
	} {
		s := &spec.Pipeline{Relay: spec.Debezium, Database: &spec.Database{}}
		s.Connect.Config = map[string]string{key: "x"}
		assert.ErrorIs(t, relay.CanResend(t.Context(), cursor.Named(&pipeline.Pipeline{Spec: s})), want, key)
	}
}
