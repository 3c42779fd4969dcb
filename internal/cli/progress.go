package cli

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/term"
)

// progress is one line on stderr that is written over, if that is a terminal and the work is long.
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
