package spool

import (
	"context"
	"time"
)

const (
	// syncSpacing is the least time between two syncs of a log, so that the count of syncs grows with time and not with requests.
	syncSpacing = 2 * time.Millisecond
	// After a large sync the next one is delayed for longer, unless a writer is waiting for it.
	bulkSpacing, bulkSize = 10 * time.Millisecond, 256 << 10
	// Large batches that are written before they are due wait for one sync, until there are so many bytes or for so long.
	worthSyncing, longestWait = 2 << 20, 100 * time.Millisecond
)

// unsynced is the batches that have been written since the last sync began.
type unsynced struct {
	bytes, samples int
	claims         []Claim
	// due is when their sync should begin. The zero time stands for at once.
	due time.Time
}

// add reports whether a batch has brought the sync forward.
func (u *unsynced) add(batch *Batch) (sooner bool) {
	first, due := u.bytes == 0, batch.Due
	u.bytes, u.samples = u.bytes+batch.Size(), u.samples+batch.samples
	if batch.Size() < bulkSize || u.bytes >= worthSyncing {
		due = time.Time{} // a small batch is no part of a steady stream, and may be its last
	} else if latest := time.Now().Add(longestWait); due.After(latest) {
		due = latest
	}
	if sooner = due.Before(u.due); first || sooner {
		u.due = due
	}
	return sooner
}

// KeepSynced syncs the log whenever it has been written to, until ctx ends or a sync fails.
func (l *Log) KeepSynced(ctx context.Context) error {
	var began, earliest time.Time
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-l.dirty:
		}
		if l.Written() == l.Synced() {
			continue
		}
		time.Sleep(syncSpacing - time.Since(began))
		l.awaitDue(ctx, earliest)
		if began = time.Now(); l.Written()-l.Synced() >= bulkSize {
			earliest = began.Add(bulkSpacing)
		}
		if err := l.Sync(); err != nil {
			return err
		}
	}
}

// awaitDue returns once a sync is due and some time has come, or somebody waits for the sync.
func (l *Log) awaitDue(ctx context.Context, earliest time.Time) {
	for {
		l.mu.Lock()
		wait := max(time.Until(l.unsynced.due), time.Until(earliest))
		l.mu.Unlock()
		if wait <= 0 {
			return
		}
		select {
		case <-l.sooner:
		case <-time.After(wait):
			return
		case <-l.awaited:
			return
		case <-ctx.Done():
			return
		}
	}
}
