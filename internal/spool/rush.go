package spool

import (
	"context"
	"runtime"
	"time"

	"github.com/ingestd/ingestd/internal/base/sleep"
)

const (
	// A rush lasts this long after it was last noted, and a new one begins only after a calm.
	rushLasts, calm = 150 * time.Millisecond, time.Second
	// A longer rush is a steady load and not a pulse, and delaying the publisher would only fill the spool.
	longestRush = 10 * time.Second
	// On a host with more cores than this, a feed finds a free one anyway.
	fewCores = 4
)

// rush is a stretch of time in which a digitizer has kept its reader busy.
type rush struct{ began, lastNoted time.Time }

func (r *rush) note(now time.Time) {
	if now.Sub(r.lastNoted) > calm {
		r.began = now
	}
	r.lastNoted = now
}

func (r *rush) lasts(now time.Time) bool {
	return now.Sub(r.lastNoted) < rushLasts && now.Sub(r.began) < longestRush
}

// NoteRush says that a feed is kept busy by a sender that cannot wait.
func (s *Spool) NoteRush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rush.note(time.Now())
}

// GiveWay pauses a publisher during a rush, to leave a small host's cores to the feed. It does so
// only if the log has a backlog already and the spool has room to spare.
func (l *Log) GiveWay(ctx context.Context) {
	for l.Unconfirmed() > cachedBacklog && runtime.GOMAXPROCS(0) <= fewCores && l.spool.rushed() {
		if !sleep.For(ctx, bulkSpacing) {
			return
		}
	}
}

// AwaitCalm pauses work that can wait during a rush, to leave a small host's cores to the feed.
func (s *Spool) AwaitCalm(ctx context.Context) {
	for runtime.GOMAXPROCS(0) <= fewCores && s.rushed() {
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
