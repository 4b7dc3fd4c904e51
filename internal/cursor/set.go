// Package cursor keeps track of which outbox rows a reader has dealt with.
//
// A single number cannot do that, since seq is insert order and a long transaction commits a low seq late.
// So a reader keeps a Set of seqs and reads its complement. A seq that no row has is a gap: its transaction is
// still open, or has rolled back. A Fence says when a gap can be closed for good.
package cursor

import (
	"fmt"
	"math"
	"slices"
	"sort"
	"strconv"
	"strings"
)

// span holds the seqs from lo up to, and without, hi.
type span struct{ lo, hi int64 }

// Set is an immutable set of seqs, whose size follows the number of unbroken runs. The zero Set is empty.
type Set struct {
	spans []span // ascending, not empty, not touching
}

// Of returns the set of the given seqs. It sorts the slice.
func Of(seqs ...int64) Set {
	slices.Sort(seqs)
	var b Builder
	for _, seq := range seqs {
		b.Add(seq)
	}
	return b.Set()
}

// Through returns every seq up to and including last.
func Through(last int64) Set {
	if last == math.MaxInt64 {
		return Set{}.Complement()
	}
	return Set{[]span{{math.MinInt64, last + 1}}}
}

// Builder collects seqs that come in ascending order.
type Builder struct{ spans []span }

// Add takes a seq that is not below any added before.
func (b *Builder) Add(seq int64) { b.add(span{seq, seq + 1}) }

// Set returns what was added. The builder must not be used afterwards.
func (b *Builder) Set() Set { return Set{b.spans} }

func (b *Builder) add(s span) {
	if s.lo >= s.hi {
		return
	}
	if n := len(b.spans); n > 0 && s.lo <= b.spans[n-1].hi {
		b.spans[n-1].hi = max(b.spans[n-1].hi, s.hi)
		return
	}
	b.spans = append(b.spans, s)
}

// Runs is the number of unbroken runs of seqs.
func (s Set) Runs() int { return len(s.spans) }

// First returns the lowest seq of a set that is not empty.
func (s Set) First() int64 { return s.spans[0].lo }

// Last returns the highest seq, or math.MinInt64 for the empty set.
func (s Set) Last() int64 {
	if len(s.spans) == 0 {
		return math.MinInt64
	}
	return s.spans[len(s.spans)-1].hi - 1
}

// Contains reports whether seq is in the set.
func (s Set) Contains(seq int64) bool {
	i := s.firstEndingAfter(seq)
	return i < len(s.spans) && s.spans[i].lo <= seq
}

func (s Set) firstEndingAfter(seq int64) int {
	return sort.Search(len(s.spans), func(i int) bool { return s.spans[i].hi > seq })
}

// Union returns the seqs that are in either set.
func (s Set) Union(other Set) Set {
	b := Builder{make([]span, 0, max(len(s.spans), len(other.spans)))}
	for x, y := s.spans, other.spans; len(x)+len(y) > 0; x = x[1:] {
		if len(x) == 0 || len(y) > 0 && y[0].lo < x[0].lo {
			x, y = y, x
		}
		b.add(x[0])
	}
	return b.Set()
}

// Complement returns every seq that is not in the set.
func (s Set) Complement() Set {
	b := Builder{make([]span, 0, len(s.spans)+1)}
	from := int64(math.MinInt64)
	for _, taken := range s.spans {
		b.add(span{from, taken.lo})
		from = taken.hi
	}
	b.add(span{from, math.MaxInt64})
	return b.Set()
}

// Minus returns the seqs that are not in other.
func (s Set) Minus(other Set) Set { return s.Complement().Union(other).Complement() }

// Intersect returns the seqs that are in both sets.
func (s Set) Intersect(other Set) Set { return s.Minus(other.Complement()) }

// Head returns the lowest runs, n at most.
func (s Set) Head(n int) Set { return Set{s.spans[:min(n, len(s.spans))]} }

// After returns the seqs above seq.
func (s Set) After(seq int64) Set {
	rest := s.spans[s.firstEndingAfter(seq+1):]
	if len(rest) > 0 && rest[0].lo <= seq {
		rest = slices.Clone(rest)
		rest[0].lo = seq + 1
	}
	return Set{rest}
}

// String writes the set as an int8multirange, which is how it is passed to PostgreSQL.
func (s Set) String() string {
	text := []byte{'{'}
	for i, run := range s.spans {
		if i > 0 {
			text = append(text, ',')
		}
		text = fmt.Appendf(text, "[%d,%d)", run.lo, run.hi)
	}
	return string(append(text, '}'))
}

// Scan reads an int8multirange that was cast to text. It implements sql.Scanner.
func (s *Set) Scan(value any) error {
	text, ok := value.(string)
	if !ok {
		return fmt.Errorf("a set of seqs is read from text, not from %T", value)
	}
	var b Builder
	for run := range strings.SplitSeq(strings.Trim(text, "{[)}"), "),[") {
		if run == "" {
			continue
		}
		from, to, _ := strings.Cut(run, ",")
		lo, loErr := strconv.ParseInt(from, 10, 64)
		hi, hiErr := strconv.ParseInt(to, 10, 64)
		if loErr != nil || hiErr != nil {
			return fmt.Errorf("the stored range of seqs %q lacks a bound", run)
		}
		b.add(span{lo, hi})
	}
	*s = b.Set()
	return nil
}
