package state

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/base/formatversion"
	"github.com/ingestd/ingestd/internal/block/sequence"
)

const (
	// saveWithin is how long a change stays unsaved on a topic that has no tier_after.
	saveWithin = time.Hour
	// listEvery is how often the cold store is asked for the files of other daemons.
	listEvery = 30 * time.Second
)

// schedule is what a keeper needs to tell when its work is due.
type schedule struct {
	// asked is set when a save should not wait for its time.
	asked atomic.Bool
	// savedChanges is the table's count of changes when it last had nothing to save.
	savedChanges atomic.Int64
	// These two belong to the caller of SaveIfDue.
	unsavedSince, listed time.Time
}

// SaveSoon has the next SaveIfDue look at the cold store, and save whatever has changed.
func (k *Keeper) SaveSoon() { k.schedule.asked.Store(true) }

// SaveIfDue saves the state if its time has come, and now and then learns of other daemons' files. One goroutine calls it regularly.
func (k *Keeper) SaveIfDue(ctx context.Context) (err error) {
	if _, loaded := k.Changes(); !loaded || !k.hasFiles() {
		return nil
	}
	asked := k.schedule.asked.Swap(false)
	switch {
	case k.Saves && (asked || k.due()):
		err = k.Save(ctx)
	case asked || k.saved.Load() == nil || time.Since(k.schedule.listed) >= listEvery:
		err = k.loadSaved(ctx)
	default:
		return k.saved.Load().damage
	}
	if err != nil {
		k.SaveSoon()
		return err
	}
	k.schedule.listed = time.Now()
	return k.saved.Load().damage
}

func (k *Keeper) due() bool {
	s := &k.schedule
	if changes, _ := k.Changes(); int64(changes) == s.savedChanges.Load() {
		s.unsavedSince = time.Time{}
		return false
	} else if s.unsavedSince.IsZero() {
		s.unsavedSince = time.Now()
	}
	since := s.unsavedSince
	for _, entry := range outstanding(k.Book.Entries()) { // these outlast a restart
		if acknowledged := time.Unix(0, entry.Acknowledged); acknowledged.Before(since) {
			since = acknowledged
		}
	}
	within := saveWithin
	if topic, _ := k.declared(); topic != nil && topic.Tiered() {
		within = topic.TierAfter
	}
	if time.Since(since) < within && !k.historyIsAhead() {
		return false
	}
	s.unsavedSince = time.Time{}
	return true
}

// historyIsAhead reports whether the cold store has updates in Parquet that its state files lack. A backup should not.
func (k *Keeper) historyIsAhead() bool {
	history, saved := k.Archive.Latest(k.Topic), k.saved.Load()
	if history == nil || saved == nil {
		return false
	}
	for index, progress := range history.Progress() {
		for source, ranges := range progress.Seen {
			if len(ranges) > 0 && saved.applied.Next(counter(source, index)) < ranges[len(ranges)-1].To && k.applied(counter(source, index), ranges[len(ranges)-1].To-1) {
				return true
			}
		}
	}
	return false
}

func (k *Keeper) applied(counter string, number uint64) (applied bool) {
	k.inspect(func(t *table) { applied = t.applied.Contains(counter, sequence.Range{From: number, To: number + 1}) })
	return applied
}

// loadSaved learns what the state files hold now. The next refresh adds that to the table.
func (k *Keeper) loadSaved(ctx context.Context) error {
	if err := k.filing.Acquire(ctx, 1); err != nil {
		return fmt.Errorf("%w: %w", archive.ErrAway, err)
	}
	defer k.filing.Release(1)
	known := k.saved.Load()
	saved, err := loadSaved(ctx, k.Archive, k.Scratch, k.Topic, known)
	if err != nil && !errors.Is(err, archive.ErrAway) && !errors.Is(err, formatversion.ErrNewer) {
		return fmt.Errorf("%w: %w", archive.ErrAway, err)
	} else if err != nil {
		return err
	}
	k.saved.Store(saved)
	if known != nil && saved.nextNumber() < known.nextNumber() { // an archive was adopted that lacks some of the state
		k.SaveSoon()
	}
	return nil
}

// Save writes all that Kafka has of the state to the cold store, unless that has it already.
func (k *Keeper) Save(ctx context.Context) error {
	if !k.hasFiles() {
		return nil
	}
	for {
		if err := k.loadSaved(ctx); err != nil {
			return err
		}
		if err := k.Follow(ctx); err != nil {
			return err
		}
		if err := k.writeSaved(ctx); errors.Is(err, archive.ErrConflict) {
			continue
		} else if err != nil {
			return err
		}
		return k.releaseClaims()
	}
}

// writeSaved returns archive.ErrConflict if the cold store has a file that the table does not include.
func (k *Keeper) writeSaved(ctx context.Context) error {
	var now snapshot
	var base *savedState
	var from *table
	var changes int
	losses := k.losses()
	k.inspect(func(t *table) {
		if t.complete {
			now, base, from, changes = t.snapshot(), t.restoredFrom, t, t.changes
		}
	})
	if base == nil {
		return archive.ErrConflict
	}
	partitions, err := k.partitions(ctx)
	if err != nil {
		return err
	}
	sameLog, err := base.end.heldBy(ctx, k.Cluster, partitions)
	if err != nil {
		return err
	}
	// A topic that has just been created was not there when the table was read.
	sameLog = sameLog || base.end.TopicID == "" && now.end.TopicID == ""
	saved, err := k.appendFile(ctx, base, &now, losses, sameLog)
	if err != nil {
		return err
	}
	k.schedule.savedChanges.Store(int64(changes))
	if err := k.refreshing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer k.refreshing.Release(1)
	k.inspect(func(t *table) {
		if t == from && t.restoredFrom == base {
			t.restoredFrom = saved
		}
	})
	return nil
}

func (k *Keeper) appendFile(ctx context.Context, base *savedState, now *snapshot, losses []lostUpdates, sameLog bool) (*savedState, error) {
	if err := k.filing.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer k.filing.Release(1)
	if k.saved.Load() != base {
		return nil, archive.ErrConflict
	}
	saved, err := base.append(ctx, k.Archive, k.Topic, now, losses, sameLog)
	if err == nil {
		k.saved.Store(saved)
	}
	return saved, err
}
