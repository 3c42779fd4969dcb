package state

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
)

// refresh reads the topic to its end, and restores what its log lacks. It starts over if the log is no longer the one that
// it read. With errNeedsSaved, the table has all of the log.
func (k *Keeper) refresh(ctx context.Context) error {
	if err := k.refreshing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer k.refreshing.Release(1)
	remembered, err := k.bookmark.get()
	if err != nil {
		return err
	}
	// The files come before the log, so that the table is not behind a file that another daemon has just written.
	saved := k.saved.Load()
	partitions, err := k.partitions(ctx)
	if err != nil {
		return err
	}
	t, err := k.tableFor(ctx, partitions, &remembered)
	if err != nil {
		return err
	}
	needsFiles := !t.complete
	var unavailable error
	if k.hasFiles() && (t != k.table || needsFiles) {
		if unavailable = k.loadSavedSoon(ctx, t.complete); unavailable == nil {
			saved = k.saved.Load()
			unavailable = saved.damage
			if partitions, err = k.samePartitions(ctx, partitions); err != nil {
				return err
			}
		}
	}
	if err := k.readLog(ctx, t, partitions); err != nil {
		return err
	}
	if err := k.install(ctx, t, partitions, saved); err != nil {
		return err
	}
	if needsFiles && unavailable != nil {
		return needsSaved(&remembered, unavailable)
	} else if needsFiles {
		if err := k.noteUnrestorable(ctx, &remembered, saved); err != nil {
			return err
		}
		k.inspect(func(t *table) { t.complete = true })
	}
	return k.takeOverFormer(ctx)
}

func needsSaved(remembered *bookmark, cause error) error {
	if remembered.HasFiles || !errors.Is(cause, archive.ErrAway) {
		return fmt.Errorf("%w, since Kafka may not have all of it: %w", errNeedsSaved, cause)
	}
	return fmt.Errorf("%w, since %w: %w", errNeedsSaved, errNeverAsked, cause)
}

// partitions returns none for a topic that does not exist, which is a log with nothing in it.
func (k *Keeper) partitions(ctx context.Context) ([]kafka.Partition, error) {
	partitions, err := k.Cluster.Partitions(ctx, k.Topic)
	_, former := k.declared()
	if errors.Is(err, kafka.ErrNoTopic) || former && kafka.Absent(err) {
		err = nil
	}
	if errors.Is(err, kafka.ErrOtherCluster) {
		k.otherCluster.Store(&err)
	} else if err == nil {
		k.otherCluster.Store(nil)
	}
	return partitions, err
}

// samePartitions returns the present ends of a topic's partitions.
func (k *Keeper) samePartitions(ctx context.Context, before []kafka.Partition) ([]kafka.Partition, error) {
	partitions, err := k.partitions(ctx)
	if err == nil && len(before) == 0 { // a topic that has just been created is read the next time
		return nil, nil
	} else if err == nil && (topicID(partitions) != topicID(before) || len(partitions) != len(before)) {
		return nil, fmt.Errorf("%s changed in Kafka while it was being read", k.Topic)
	}
	return partitions, err
}

// tableFor returns the table so far if it can be built on. Otherwise it returns an empty one,
// which is marked complete if it will not need the state files.
func (k *Keeper) tableFor(ctx context.Context, partitions []kafka.Partition, remembered *bookmark) (*table, error) {
	complete := false
	if previous := k.table; previous != nil && !previous.missedRecords(partitions) {
		end := previous.end()
		held, err := end.heldBy(ctx, k.Cluster, partitions)
		if err != nil || held && len(previous.cursors) == len(partitions) {
			return previous, err
		}
		complete = previous.complete
	}
	t := newTable(k.Scratch, partitions)
	t.complete = complete
	if whole := remembered.Whole; whole != nil {
		held, err := whole.heldBy(ctx, k.Cluster, partitions)
		if err != nil {
			return nil, err
		} else if held {
			t.applied.Include(whole.Applied)
			includeFormer(t.former, whole.Former)
		}
		// Until this daemon has saved anything, the ledger has every claim.
		t.complete = t.complete || held || k.Saves && !remembered.HasFiles
	}
	t.complete = t.complete || !k.hasFiles()
	return t, nil
}

// loadSavedSoon reads the state files, but does not wait long for a store that the table can do without.
func (k *Keeper) loadSavedSoon(ctx context.Context, dispensable bool) error {
	const patience = 2 * time.Second
	if !dispensable {
		return k.loadSaved(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return k.loadSaved(ctx)
}

func (k *Keeper) readLog(ctx context.Context, t *table, partitions []kafka.Partition) error {
	for i := range partitions {
		partition, at := &partitions[i], &t.cursors[i]
		next, err := k.Cluster.Scan(ctx, partition, max(at.next, partition.Start), func(r *kgo.Record) error {
			stamp, usable, err := k.vet(ctx, partition, r)
			if err != nil {
				return err
			}
			k.mu.Lock()
			defer k.mu.Unlock()
			if usable {
				t.take(r, stamp)
			}
			at.last = &record.Place{TopicID: t.topicID, Offset: r.Offset, Source: stamp.Source, Seq: stamp.Numbers.From}
			return nil
		})
		k.mu.Lock()
		at.next = next
		k.mu.Unlock()
		if err != nil {
			return err
		}
	}
	return nil
}

// install adds what the keeper knew before, and the saved state, to a table that has read its log, and makes it the keeper's.
func (k *Keeper) install(ctx context.Context, t *table, partitions []kafka.Partition, saved *savedState) (err error) {
	savedOfThisLog := false
	if saved != nil && saved != t.restoredFrom {
		if savedOfThisLog, err = saved.end.heldBy(ctx, k.Cluster, partitions); err != nil {
			return err
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if previous := k.table; previous != nil && previous != t {
		t.changes, t.logs = t.changes+previous.changes+1, previous.logs+1
		if !k.isShots() { // the registry of shots has its own memory
			before := previous.snapshot()
			if err := t.restore(&before, false); err != nil {
				return err
			}
			t.restoredFrom = previous.restoredFrom
			if previous.topicID != "" && before.keys.count > 0 {
				k.SaveSoon()
			}
		}
	}
	if saved != nil && saved != t.restoredFrom {
		if err := t.restore(&saved.snapshot, savedOfThisLog); err != nil {
			return err
		}
		t.restoredFrom = saved
		if saved.exists() && !savedOfThisLog {
			k.SaveSoon()
		}
	}
	k.table, k.savedAlone = t, nil
	return t.err()
}

// takeOverFormer adds the state that is stored under the topic's former names.
func (k *Keeper) takeOverFormer(ctx context.Context) error {
	t := k.table
	for _, former := range k.formerKeepers() {
		_, takenOver := t.former[former.Topic]
		if err := former.refreshAfterPublishing(ctx, !takenOver); err != nil && !takenOver {
			return fmt.Errorf("under its former name %s: %w", former.Topic, err)
		} else if err != nil {
			continue
		}
		var gained *snapshot
		changes := 0
		former.inspect(func(old *table) {
			if changes = old.changes + 1; changes != t.formerChanges[former.Topic] {
				gained = new(old.snapshot())
			}
		})
		if gained == nil {
			continue
		}
		var err error
		k.inspect(func(*table) {
			if err = t.takeOver(former.Topic, gained); err == nil {
				t.formerChanges[former.Topic] = changes
			}
			if !t.wholeInLog() {
				k.SaveSoon()
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// refreshAfterPublishing can first wait for the updates in the spool, which came before any under the new name.
func (k *Keeper) refreshAfterPublishing(ctx context.Context, wait bool) error {
	const patience = 2 * time.Second
	if wait {
		waiting, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		if k.log.WaitConfirmed(waiting, k.log.Written()) != nil {
			return errors.New("updates still wait in the spool: see `ingestd status`")
		}
	}
	return k.refresh(ctx)
}
