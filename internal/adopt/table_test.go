package adopt

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOurTableIsToldFromAHandMadeOne(t *testing.T) {
	all := []table{{Schema: "ours", Name: "outbox_version"}}
	assert.True(t, isOurs(table{Schema: "ours", Name: "events"}, all))
	assert.False(t, isOurs(table{Schema: "ours", Name: "outbox"}, all))
	assert.False(t, isOurs(table{Schema: "theirs", Name: "events"}, all))
}
