package health

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// trendOf takes a report every ten seconds.
func trendOf(span time.Duration, reports ...Report) Trend {
	h := History{Span: span}
	for i, r := range reports {
		r.ObservedAt = now.Add(time.Duration(i) * 10 * time.Second)
		h.Add(r)
	}
	return h.Trend()
}

func TestRatesBridgeAGapAndSkipAReset(t *testing.T) {
	at := func(seq int64) Report { return Report{Table: &Table{LastSeq: &seq}} }
	reports := []Report{at(0), at(100), {}, at(500), at(5), at(5)}
	var rates []float64
	for _, point := range trendOf(time.Hour, reports...).Written {
		rates = append(rates, point.Value)
	}
	assert.Equal(t, []float64{10, 20, 0}, rates)
	assert.Len(t, trendOf(10*time.Second, reports...).Written, 1, "older reports are forgotten")
}

func TestTimeUntilTheCap(t *testing.T) {
	at := func(retained Bytes) Report {
		return Report{Slot: &Slot{Retained: retained, Room: new(1000 - retained)}}
	}
	until := trendOf(time.Hour, at(0), at(100), at(200)).UntilCap
	require.NotNil(t, until)
	assert.InDelta(t, 80, float64(*until), 0.001)

	assert.Nil(t, trendOf(time.Hour, at(100), at(0), at(200)).UntilCap, "a slot that moves")
	assert.Nil(t, trendOf(time.Hour, at(100), at(100)).UntilCap, "no WAL is written")
	assert.Nil(t, trendOf(time.Hour, Report{Slot: &Slot{}}, Report{Slot: &Slot{Retained: 9}}).UntilCap, "no cap")
}

func TestSecondsKeepTwoUnits(t *testing.T) {
	for value, want := range map[Seconds]string{0: "0s", 0.0404: "40ms", 12.4: "12s", 200: "3m20s", 7290: "2h2m", 187300: "2d4h"} {
		assert.Equal(t, want, value.String())
	}
}
