package deadletter

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var noon = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)

func TestSelection(t *testing.T) {
	letter := Letter{ID: "e-1", AggregateID: Bytes("42"), Type: "Paid", Reason: "permanent", Error: "No stock: 100% gone", At: noon}
	assert.True(t, Selection{}.IsZero())
	for want, selections := range map[bool][]Selection{
		true: {
			{IDs: []string{"e-0", "e-1"}}, {Keys: []string{"42"}}, {Types: []string{"Paid"}}, {Error: "no STOCK"}, {Error: "permanent"},
			{Error: "100%"}, {Since: noon}, {Until: noon.Add(1)},
		},
		false: {
			{IDs: []string{"e"}}, {IDs: []string{""}}, {Keys: []string{"4"}}, {Types: []string{"paid"}}, {Error: "No%gone"}, {Error: "N."},
			{Since: noon.Add(1)}, {Until: noon}, {IDs: []string{"e-1"}, Keys: []string{"43"}},
		},
	} {
		for _, s := range selections {
			assert.Equal(t, want, s.matches(letter), "%+v", s)
			assert.False(t, s.IsZero(), "%+v", s)
		}
	}
}

func TestListingGroupsCasesOfOneError(t *testing.T) {
	listing := newListing()
	for i, text := range []string{
		`violates check constraint "enough_stock" (SQLSTATE 23514)`,
		`violates check constraint "open_order" (SQLSTATE 23514)`,
		`order 17 has no sku "A"`,
		`order 0199c1f2-7b3a-7c55-beef-3a5f0c9d2b41 has no sku "B"`,
		"order 3 has no sku \"C\"\nat line 4",
		`refused (SQLSTATE 23514)`,
		`refused (SQLSTATE 23505)`,
	} {
		listing.add(Letter{ID: string(rune('a' + i)), Type: "Paid", Reason: "failed", Error: text, Held: 2, At: noon.Add(-time.Duration(i))})
	}
	listing.add(Letter{ID: "z", Type: "Paid", Reason: "too_old", Error: `order 17 has no sku "A"`})
	listing.sort()

	assert.Len(t, listing.Errors, 6)
	assert.Equal(t, &ErrorCount{
		Reason: "failed", Type: "Paid", Error: `order 17 has no sku "A"`, IDs: []string{"c", "d", "e"},
		Dead: 3, Held: 6, Oldest: noon.Add(-4), Newest: noon.Add(-2),
	}, listing.Errors[0])
	assert.Equal(t, []int64{8, 14, 1}, []int64{listing.Dead, listing.Held, listing.TooOld()})
}

func TestBytesSurviveJSON(t *testing.T) {
	encoded, err := json.Marshal([]Bytes{nil, {}, Bytes("é\x00"), {0xff}})
	require.NoError(t, err)
	assert.JSONEq(t, `[null, "", "é\u0000", {"base64": "/w=="}]`, string(encoded))
}
