package spool

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ingestd/ingestd/internal/base/sleep"
)

func TestPublishingGivesWayOnlyToAPulse(t *testing.T) {
	const late, room = 2 * cachedBacklog, 1 << 30
	for name, c := range map[string]struct {
		cores        int
		backlog      int64
		rush, waited time.Duration
	}{
		"no rush":           {2, late, 0, 0},
		"a pulse":           {2, late, 5 * time.Second, 5 * time.Second},
		"a rush that lasts": {2, late, time.Minute, longestRush},
		"a log on time":     {2, cachedBacklog / 2, 5 * time.Second, 0},
		"a filling spool":   {2, room / 2, 5 * time.Second, 0},
		"many cores":        {16, late, 5 * time.Second, 0},
	} {
		t.Run(name, func(t *testing.T) {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(c.cores))
			synctest.Test(t, func(t *testing.T) {
				s, began := open(t, newDisk()), time.Now()
				log := s.Log("a.b.c")
				s.MaxSize, s.size, log.written = room, c.backlog, Position(c.backlog)
				go func() {
					for going := true; going && time.Since(began) < c.rush; going = sleep.For(t.Context(), rushLasts/3) {
						s.NoteRush()
					}
				}()
				synctest.Wait()
				log.GiveWay(t.Context())
				if waited := time.Since(began); waited < c.waited || waited > c.waited+rushLasts {
					t.Errorf("it waited %s, not %s", waited, c.waited)
				}
			})
		})
	}
}
