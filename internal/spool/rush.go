package spool

import (
	"context"
	"runtime"
	"time"

	"github.com/ingestd/ingestd/internal/base/sleep"
)

const (
	// A rush lasts this long after the last word of it, and a new one begins only after a calm.
	rushLasts, calm = 150 * time.Millisecond, time.Second
	// What goes on for longer is no pulse, and holding publishing back would only fill the spool.
	longestRush = 10 * time.Second
	// With more, a feed finds a free core anyway.
	fewCores = 4
)

// rush is a stretch of time in which a digitizer has kept its reader busy.
type rush struct{ began, heard time.Time }

func (r *rush) note(now time.Time) {
	if now.Sub(r.heard) > calm {
		r.began = now
	}
	r.heard = now
}

func (r *rush) lasts(now time.Time) bool {
	return now.Sub(r.heard) < rushLasts && now.Sub(r.began) < longestRush
}

// NoteRush says that a feed can hardly keep up with a sender that cannot wait.
func (s *Spool) NoteRush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rush.note(time.Now())
}

// GiveWay leaves a small host's cores to such a feed, if the log is late already and the spool has room to spare.
func (l *Log) GiveWay(ctx context.Context) {
	for l.Unconfirmed() > cachedBacklog && runtime.GOMAXPROCS(0) <= fewCores && l.spool.rushed() {
		if !sleep.For(ctx, bulkSpacing) {
			return
		}
	}
}

func (s *Spool) rushed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.rush.lasts(time.Now()) && s.size < s.MaxSize/2
}
