package state

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/spool/ledger"
)

// lostUpdates is acknowledged updates that are in neither Kafka, the spool nor a state file.
type lostUpdates struct {
	Source    string         `json:"source"`
	Partition int32          `json:"partition"`
	Numbers   sequence.Range `json:"numbers"`
	Extent    block.Extent   `json:"extent"`
	// Acknowledged is when the latest of them was, in nanoseconds.
	Acknowledged int64 `json:"acknowledged"`
}

func (l *lostUpdates) loss(topic string) loss.Loss {
	return loss.OfState(topic, l.Partition, l.Source, l.Numbers, l.Extent)
}

func numbersOf(losses []lostUpdates) sequence.Set {
	numbers := sequence.Set{}
	for _, lost := range losses {
		numbers.Add(counter(lost.Source, lost.Partition), lost.Numbers)
	}
	return numbers
}

// withoutLosses returns the losses that some others do not cover.
func withoutLosses(losses, others []lostUpdates) []lostUpdates {
	covered := numbersOf(others)
	return slices.DeleteFunc(slices.Clone(losses), func(lost lostUpdates) bool {
		return covered.Contains(counter(lost.Source, lost.Partition), lost.Numbers)
	})
}

func sameLosses(one, other []lostUpdates) bool {
	return maps.EqualFunc(numbersOf(one), numbersOf(other), slices.Equal)
}

// losses returns those that this daemon found and those that the state files name, but for any that Kafka has again.
func (k *Keeper) losses() []lostUpdates {
	remembered, _ := k.bookmark.get() // a damaged bookmark fails every refresh
	losses := slices.Clone(remembered.Losses)
	if saved := k.saved.Load(); saved != nil {
		losses = append(losses, withoutLosses(saved.losses, losses)...)
	}
	k.inspect(func(t *table) {
		losses = slices.DeleteFunc(losses, func(lost lostUpdates) bool { return t.inLog(lost.Source, lost.Partition, lost.Numbers) })
	})
	return losses
}

// Losses returns the acknowledged updates that the current state lacks for good, whether or not that has been accepted.
func (k *Keeper) Losses() (losses []loss.Loss) {
	for _, lost := range k.losses() {
		losses = append(losses, lost.loss(k.Topic))
	}
	return losses
}

// HandOverLosses is for a daemon without a cold store, which cannot tell whether a state file has what Kafka lost.
// It forgets its losses once hand has given them to a daemon that can.
func (k *Keeper) HandOverLosses(hand func(claims []ledger.Entry) bool) error {
	losses := k.losses()
	if k.Archive != nil || len(losses) == 0 {
		return nil
	}
	var claims []ledger.Entry
	for _, lost := range losses {
		claim := spool.Claim{Source: lost.Source, Partition: lost.Partition, Numbers: lost.Numbers, Extent: lost.Extent}
		claims = append(claims, ledger.Entry{Claim: claim, Acknowledged: lost.Acknowledged, Tiered: true}) // the history has its own audit
	}
	if !hand(claims) {
		return nil
	}
	handed := numbersOf(losses)
	k.inspect(func(t *table) {
		applied := t.applied.Clone()
		applied.Include(handed)
		k.Book.Update(func(entry *ledger.Entry) bool {
			if entry.StateLost && len(outstanding([]ledger.Entry{*entry}, applied)) == 0 {
				entry.StateLost, entry.StateSaved = false, true
			}
			return true
		})
	})
	return k.bookmark.update(func(b *bookmark) { b.Losses = withoutLosses(b.Losses, losses) })
}

// outstanding returns the parts of some claims that are in none of the given sets, and in no state file.
func outstanding(entries []ledger.Entry, accounted ...sequence.Set) []ledger.Entry {
	entries = slices.DeleteFunc(slices.Clone(entries), func(entry ledger.Entry) bool { return entry.StateSaved })
	for _, numbers := range accounted {
		var parts []ledger.Entry
		for _, entry := range entries {
			for _, entry.Numbers = range numbers.Missing(counter(entry.Source, entry.Partition), entry.Numbers) {
				parts = append(parts, entry)
			}
		}
		entries = parts
	}
	return entries
}

// unexplained returns the parts of some claims that the table lacks, and that are no known loss.
func (k *Keeper) unexplained(entries []ledger.Entry) (missing []ledger.Entry) {
	lost := numbersOf(k.losses())
	k.inspect(func(t *table) { missing = outstanding(entries, t.applied, lost) })
	return missing
}

// audit settles the fate of the claims that the table lacks, although it was refreshed after Kafka had confirmed them.
// After an alarm they are lost. Without one, later records have their effect, and compaction has removed theirs.
func (k *Keeper) audit(ctx context.Context, confirmed spool.Position) error {
	if err := k.auditing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer k.auditing.Release(1)
	remembered, err := k.bookmark.get()
	if err != nil {
		return err
	}
	alarms, _ := k.Book.Alarms()
	entries := k.Book.Entries()
	if alarms != remembered.Alarms { // or after a crash the bookmark could count an alarm that the book does not
		if err := k.Book.Save(); err != nil {
			return err
		}
	}
	if len(outstanding(entries)) == 0 {
		return k.bookmark.update(func(b *bookmark) { b.Alarms = alarms })
	}
	if alarms == remembered.Alarms && !slices.ContainsFunc(k.unexplained(entries), func(entry ledger.Entry) bool { return entry.To <= confirmed }) {
		return nil
	}
	if alarms, err = k.refreshVerified(ctx); err != nil {
		return err
	}
	// A claim that was adopted meanwhile has raised one of those alarms.
	adopted := func(entry ledger.Entry) bool { return entry.To == 0 }
	entries = slices.Concat(slices.DeleteFunc(entries, adopted), slices.DeleteFunc(k.Book.Entries(), func(entry ledger.Entry) bool { return !adopted(entry) }))
	missing := k.unexplained(entries)
	if alarms == remembered.Alarms || k.isShots() { // shots are announced again from the registry's memory
		err = k.takeAsApplied(ctx, missing)
	} else {
		err = k.recordLosses(missing)
	}
	// While some state is only in memory, a crash would lose it. The alarm stays open, so that the next start looks again.
	safe := false
	k.inspect(func(t *table) { safe = t.wholeInLog() })
	if err != nil || !safe {
		return err
	}
	return k.bookmark.update(func(b *bookmark) { b.Alarms = alarms })
}

// refreshVerified reads the log while it is known to have all that the spool can send, and returns the count of alarms by then.
func (k *Keeper) refreshVerified(ctx context.Context) (alarms int, err error) {
	for before := -1; ; before = alarms {
		if err := k.Verify(ctx); err != nil {
			return 0, err
		}
		if alarms, _ = k.Book.Alarms(); alarms == before {
			return alarms, nil
		}
		if err := k.refresh(ctx); err != nil {
			return 0, err
		}
	}
}

func (k *Keeper) takeAsApplied(ctx context.Context, entries []ledger.Entry) error {
	if err := k.refreshing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer k.refreshing.Release(1)
	k.inspect(func(t *table) {
		for _, entry := range entries {
			t.applied.Add(counter(entry.Source, entry.Partition), entry.Numbers)
			t.changes++
		}
	})
	return nil
}

func (k *Keeper) recordLosses(missing []ledger.Entry) error {
	const mostAtOnce = 32
	if len(missing) == 0 {
		return nil
	}
	var found []lostUpdates
	for _, entry := range ledger.Coarsen(missing, mostAtOnce) {
		lost := lostUpdates{entry.Source, entry.Partition, entry.Numbers, entry.Extent, entry.Acknowledged}
		slog.Error("state is lost", "topic", k.Topic, "loss", new(lost.loss(k.Topic)).String())
		found = append(found, lost)
	}
	defer k.SaveSoon()
	return k.bookmark.update(func(b *bookmark) { b.Losses = slices.Concat(b.Losses, found) })
}

// noteUnrestorable records as lost the state that the cold store should have given back, and did not.
func (k *Keeper) noteUnrestorable(ctx context.Context, remembered *bookmark, saved *savedState) error {
	had := remembered.Saved // which an archive that was adopted since may lack
	if topic, _ := k.declared(); topic != nil && topic.Tiered() && !saved.exists() && !k.table.hasRecords && len(had) == 0 {
		// An archive from before there were state files has only the history, which does not tell of deletions.
		history := k.Archive.Snapshot(ctx, k.Topic, false)
		if history.Away != nil {
			return needsSaved(remembered, history.Away)
		}
		had = sequence.Set{}
		for index, progress := range history.Progress() {
			for source, ranges := range progress.Seen {
				if progress.TopicID != k.table.topicID {
					had[counter(source, index)] = ranges
				}
			}
		}
	}
	var missing []ledger.Entry
	for _, name := range slices.Sorted(maps.Keys(had)) {
		source, index, _ := strings.Cut(name, ".")
		partition, _ := strconv.ParseUint(index, 10, 31)
		for _, numbers := range had[name] {
			claim := spool.Claim{Source: source, Partition: int32(partition), Numbers: numbers, Extent: block.Everything()}
			missing = append(missing, ledger.Entry{Claim: claim, Acknowledged: time.Now().UnixNano()})
		}
	}
	// The ledger's own claims may still be in the spool, and are left to the audit.
	claimed := sequence.Set{}
	for _, entry := range outstanding(k.Book.Entries()) {
		claimed.Add(counter(entry.Source, entry.Partition), entry.Numbers)
	}
	return k.recordLosses(k.unexplained(outstanding(missing, claimed)))
}

// releaseClaims marks the ledger's entries with their fate, and drops those that the cold store now accounts for.
func (k *Keeper) releaseClaims() error {
	saved, err := k.bookmarkTable(false)
	if err != nil {
		return err
	}
	safe := []sequence.Set{saved.applied, numbersOf(saved.losses)}
	if k.isShots() { // they have no state files to wait for
		k.inspect(func(t *table) { safe = []sequence.Set{t.applied.Clone()} })
	}
	lost, history := numbersOf(k.losses()), k.hasHistory()
	k.Book.Update(func(entry *ledger.Entry) bool {
		if missing := lost.Missing(counter(entry.Source, entry.Partition), entry.Numbers); len(missing) != 1 || missing[0] != entry.Numbers {
			entry.StateLost = true
		}
		entry.StateSaved = len(outstanding([]ledger.Entry{*entry}, safe...)) == 0
		return !entry.StateSaved || history && !entry.Tiered
	})
	return nil
}
