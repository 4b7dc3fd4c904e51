package cursor_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/outbox/outbox/internal/cursor"
)

func TestSetsBehaveAsSetsOfNumbers(t *testing.T) {
	seqs := rapid.SliceOf(rapid.Int64Range(-5, 25))
	rapid.Check(t, func(t *rapid.T) {
		as, bs, cut := seqs.Draw(t, "a"), seqs.Draw(t, "b"), rapid.Int64Range(-7, 27).Draw(t, "cut")
		a, b := cursor.Of(as...), cursor.Of(bs...)
		for seq := int64(-8); seq <= 28; seq++ {
			inA, inB := slices.Contains(as, seq), slices.Contains(bs, seq)
			require.Equal(t, inA, a.Contains(seq))
			require.Equal(t, !inA, a.Complement().Contains(seq))
			require.Equal(t, inA || inB, a.Union(b).Contains(seq))
			require.Equal(t, inA && inB, a.Intersect(b).Contains(seq))
			require.Equal(t, inA && !inB, a.Minus(b).Contains(seq))
			require.Equal(t, inA && seq > cut, a.After(cut).Contains(seq))
			require.Equal(t, seq <= cut, cursor.Through(cut).Contains(seq))
		}
		require.Equal(t, cursor.Of(slices.Concat(as, bs)...).String(), a.Union(b).String(), "runs that touch are one run")

		for _, set := range []cursor.Set{a, a.Complement()} {
			var read cursor.Set
			require.NoError(t, read.Scan(set.String()))
			require.Equal(t, set.String(), read.String())
		}
	})
}

func TestEndsOfASet(t *testing.T) {
	set := cursor.Of(9, 3, 4, 7)
	assert.Equal(t, "{[3,5),[7,8),[9,10)}", set.String())
	assert.Equal(t, "{[3,5),[7,8)}", set.Head(2).String())
	assert.Equal(t, []int64{3, 9, math.MinInt64}, []int64{set.First(), set.Last(), cursor.Set{}.Last()})
	assert.Zero(t, cursor.Through(math.MinInt64).After(math.MinInt64).Runs())
}

func TestAnUnboundedRangeIsRefused(t *testing.T) {
	assert.ErrorContains(t, new(cursor.Set).Scan("{(,5)}"), "lacks a bound")
}
