package cli

import (
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/term"

	"github.com/dustin/go-humanize/english"

	"github.com/ingestd/ingestd/internal/base/sleep"
)

// progress is one line on stderr that is rewritten in place. It shows only on a terminal, and only for long work.
type progress struct {
	terminal, drawn bool
	last            time.Time
}

func newProgress() *progress {
	return &progress{terminal: term.IsTerminal(int(os.Stderr.Fd())), last: time.Now()}
}

func (p *progress) show(format string, args ...any) {
	if p.terminal && time.Since(p.last) > 100*time.Millisecond {
		fmt.Fprintf(os.Stderr, "\r\x1b[K"+format, args...)
		p.drawn, p.last = true, time.Now()
	}
}

func (p *progress) clear() {
	if p.drawn {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
	}
}

// showWhile keeps a line of progress current until stop is called.
func showWhile(describe func(waited time.Duration) string) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var showing sync.WaitGroup
	showing.Go(func() {
		shown, began := newProgress(), time.Now()
		defer shown.clear()
		for sleep.For(ctx, 500*time.Millisecond) {
			shown.show("%s", describe(time.Since(began).Truncate(time.Second)))
		}
	})
	return func() {
		cancel()
		showing.Wait()
	}
}

// showSearch is showWhile for a read, which reports how many cold files it has gone through.
func showSearch() (report func(files int), stop func()) {
	var searched atomic.Int64
	return func(files int) { searched.Store(int64(files)) }, showWhile(func(waited time.Duration) string {
		return fmt.Sprintf("Reading: %s, %s", waited, english.Plural(int(searched.Load()), "file", ""))
	})
}

// byteCount counts what is written to it.
type byteCount struct{ atomic.Uint64 }

func (c *byteCount) Write(data []byte) (int, error) {
	c.Add(uint64(len(data)))
	return len(data), nil
}
