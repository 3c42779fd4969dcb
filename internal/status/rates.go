package status

import (
	"sync"
	"time"
)

// rates holds each feed's count of samples at the last few seconds.
type rates struct {
	mu     sync.Mutex
	counts []counts
}

type counts struct {
	at     time.Time
	byFeed map[string]float64
}

func (r *rates) note(byFeed map[string]float64) {
	const kept = 5
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counts = append(r.counts[max(len(r.counts)+1-kept, 0):], counts{time.Now(), byFeed})
}

func (r *rates) of(feed string, count float64) float64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.counts) == 0 {
		return 0
	}
	return (count - r.counts[0].byFeed[feed]) / max(time.Since(r.counts[0].at).Seconds(), 1)
}
