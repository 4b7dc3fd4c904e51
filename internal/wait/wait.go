// Package wait pauses for as long as a context allows.
package wait

import (
	"context"
	"time"
)

// For returns nil after d, or the context's cause as soon as that ends.
func For(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
