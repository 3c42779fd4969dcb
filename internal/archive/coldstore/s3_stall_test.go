package coldstore

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

func TestARequestEndsOnlyOnceItStandsStill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 100
		w := newWatch(t.Context(), size)
		slow := moving{iotest.OneByteReader(strings.NewReader(strings.Repeat("x", size))), w}
		for range size {
			time.Sleep(answerTime - time.Second)
			if _, err := io.ReadFull(slow, make([]byte, 1)); err != nil || w.ctx.Err() != nil {
				t.Fatalf("a transfer that moves ended with %v, %v", err, w.ctx.Err())
			}
		}
		stopped := time.Now()
		<-w.ctx.Done()
		if err := w.end(w.ctx.Err()); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "has not answered") || time.Since(stopped) != answerTime {
			t.Errorf("after %s, it ended with %v", time.Since(stopped), err)
		}
	})
}
