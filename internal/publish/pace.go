package publish

import (
	"sync/atomic"
	"time"
)

// Pace makes the publishers of a daemon check on Kafka less often the more of them there are, so that thousands of idle
// topics cost no more than a few. Its zero value is ready for use.
type Pace struct{ watchers atomic.Int64 }

// watch counts a publisher among those that have records to watch over, until it calls stop.
func (p *Pace) watch() (stop func()) {
	p.watchers.Add(1)
	return func() { p.watchers.Add(-1) }
}

// stretch returns how long a pause lasts now.
func (p *Pace) stretch(pause time.Duration) time.Duration {
	const atFullPace = 25
	return max(pause, pause*time.Duration(p.watchers.Load())/atFullPace)
}
