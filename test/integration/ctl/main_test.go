// Package ctl_test runs plan, apply, destroy and sql as a user does, against real servers.
package ctl_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/outbox/outbox/internal/stacktest"
)

func TestMain(m *testing.M) { stacktest.Main(m) }

func TestASecondApplyChangesNothing(t *testing.T) {
	t.Parallel()
	p := stacktest.Apply(t, "consumers: {$NAME: {topics: [$NAME.order], database: '$DATABASE'}}")
	p.Insert("1", "{}")
	assert.Contains(t, p.Must("apply").Stdout, "No changes.")
}
