package spool

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ingestd/ingestd/internal/base/testenv"
)

func TestASyncIsPutOffOnlyForBulkThatIsNotYetDue(t *testing.T) {
	const ms, small, large = time.Millisecond, 100, worthSyncing / 3
	type write struct {
		size  int
		dueIn time.Duration
	}
	for name, c := range map[string]struct {
		writes  []write // one every millisecond
		awaited bool
		want    time.Duration
	}{
		"a small batch":             {[]write{{small, 50 * ms}}, false, 0},
		"bulk that is due":          {[]write{{large, 0}}, false, 0},
		"bulk that is early":        {[]write{{large, 50 * ms}, {large, 80 * ms}}, false, 50 * ms},
		"a later batch, due sooner": {[]write{{large, 50 * ms}, {large, 20 * ms}}, false, 21 * ms},
		"a long linger":             {[]write{{large, time.Minute}}, false, longestWait},
		"enough for a sync":         {[]write{{large, 50 * ms}, {large, 50 * ms}, {large, 50 * ms}}, false, 2 * ms},
		"the end of a stream":       {[]write{{large, 50 * ms}, {small, 50 * ms}}, false, ms},
		"a writer that waits":       {[]write{{large, 50 * ms}}, true, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, began := open(t, newDisk()), time.Now()
				s.MaxSize = 1 << 30
				log := s.Log("a.b.c")
				go func() { testenv.Must(t, log.KeepSynced(t.Context())) }()
				for i, w := range c.writes {
					time.Sleep(time.Until(began.Add(time.Duration(i) * ms)))
					batch := &Batch{Log: log, Due: time.Now().Add(w.dueIn)}
					testenv.Must(t, errors.Join(batch.Add(&Draft{Kind: Block, Samples: 1, Value: make([]byte, w.size)}), s.Append(batch)))
				}
				if c.awaited {
					testenv.Must(t, log.WaitSynced(t.Context(), log.Written()))
				}
				testenv.Must(t, log.Follow(t.Context(), segmentHeaderSize+1))
				if took := time.Since(began); took != c.want || log.Synced() != log.Written() {
					t.Errorf("%d of %d bytes were synced after %s, and all should be after %s", log.Synced(), log.Written(), took, c.want)
				}
			})
		})
	}
}
