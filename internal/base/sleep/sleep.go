// Package sleep waits in a way that a context can end.
package sleep

import (
	"context"
	"time"
)

// For reports whether the whole duration passed before ctx ended.
func For(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
