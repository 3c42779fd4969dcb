package sleep

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestASleepEndsWithItsDurationOrItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
		defer cancel()
		start := time.Now()
		if !For(ctx, time.Minute) || time.Since(start) != time.Minute {
			t.Errorf("the first sleep ended after %s", time.Since(start))
		}
		if For(ctx, time.Minute) || time.Since(start) != 90*time.Second {
			t.Errorf("the second sleep ended after %s", time.Since(start))
		}
	})
}
