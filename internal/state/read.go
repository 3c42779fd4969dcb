package state

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/base/formatversion"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/spool/ledger"
	"github.com/ingestd/ingestd/internal/topology"
)

// Answer is the current state, as far as it is known.
type Answer struct {
	// Record is the state of the one key that was wanted. If that does not exist, OtherKeys has some of those that do.
	Record    *kgo.Record
	OtherKeys []string
	// all has every key, if all were wanted.
	all keyView
	// Lacks is why the answer may not be whole. A caller must refuse it for those, unless a partial one was asked for.
	Lacks []loss.Lack
	// Warnings names the accepted losses that touch the answer.
	Warnings []string
}

// Records yields the state of every key that exists, by key, if all were wanted. They end with any failure to read them.
func (a *Answer) Records(yield func(*kgo.Record, error) bool) {
	for _, records := range a.all.from("") {
		if records.live() && !yield(records.current(), nil) {
			return
		}
	}
	if err := a.all.Err(); err != nil {
		yield(nil, err)
	}
}

// wanted is one key, or "" for all.
type wanted string

func (w wanted) in(extent *block.Extent) bool { return w == "" || extent.Keys.Has(string(w)) }

// Read returns the state of one key, or of all for "", after every update that has been acknowledged.
func (k *Keeper) Read(ctx context.Context, key string) (*Answer, error) {
	want := wanted(key)
	keepers := append(k.formerKeepers(), k)
	claims := make([][]ledger.Entry, len(keepers))
	var failure error
	for i, keeper := range keepers {
		claims[i] = slices.DeleteFunc(keeper.Book.Entries(), func(entry ledger.Entry) bool { return !want.in(&entry.Extent) })
		if keeper == k || len(claims[i]) > 0 {
			failure = keeper.catchUp(ctx, claims[i])
		}
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	} else if errors.Is(failure, formatversion.ErrNewer) {
		return nil, fmt.Errorf("the state of %s could not be read: %w", k.Topic, failure)
	}
	t, err := k.tableToRead(ctx)
	if err != nil {
		return nil, err
	}
	losses := make([][]lostUpdates, len(keepers))
	for i, keeper := range keepers {
		losses[i] = keeper.losses()
	}
	accepted := loss.AcceptedIn(k.Notes)
	elsewhere := slices.DeleteFunc(k.Elsewhere(k.Topic), func(lack loss.Lack) bool { return !want.in(&lack.Extent) })

	k.mu.Lock()
	defer k.mu.Unlock()
	answer := answerFrom(t, key)
	answer.Lacks = append(k.lacksAfter(failure, t, keepers[:len(keepers)-1]), elsewhere...)
	for i, keeper := range keepers {
		applied := t.applied
		if keeper != k {
			applied = t.former[keeper.Topic]
		}
		if waiting := outstanding(claims[i], applied, numbersOf(losses[i])); len(waiting) > 0 {
			answer.Lacks = append(answer.Lacks, keeper.lackOfWaiting(waiting))
		}
		for _, lost := range losses[i] {
			switch gap := lost.loss(keeper.Topic); {
			case !lost.touches(want, t):
			case accepted.Note(&gap) != nil:
				answer.Warnings = append(answer.Warnings, "a gap that has been accepted: "+gap.String())
			default:
				answer.Lacks = append(answer.Lacks, gap.Lack())
			}
		}
	}
	return answer, t.err()
}

// briefly bounds a wait for Kafka. That may be back before the daemon knows, so it is always asked.
func (k *Keeper) briefly(ctx context.Context) (context.Context, context.CancelFunc) {
	if k.KafkaUp() {
		return context.WithTimeout(ctx, 5*time.Second)
	}
	return context.WithTimeout(ctx, 500*time.Millisecond)
}

// catchUp gives some claims a moment to be published, and refreshes the table. It returns why that could not be done.
func (k *Keeper) catchUp(ctx context.Context, claims []ledger.Entry) error {
	var position spool.Position
	for _, entry := range claims {
		position = max(position, entry.To)
	}
	waiting, cancel := k.briefly(ctx)
	defer cancel()
	published := k.log.WaitConfirmed(waiting, position) == nil
	if !k.KafkaUp() {
		ctx, cancel = k.briefly(ctx)
		defer cancel()
	}
	if k.hasFiles() && !k.Alone(k.Topic) && k.Archive.Away() == nil {
		// The files may tell of another daemon's loss. SaveIfDue reports a store that does not answer.
		_ = k.loadSavedSoon(ctx, true)
	}
	if err := k.refresh(ctx); err != nil {
		return err
	}
	if published && len(k.unexplained(claims)) > 0 {
		auditing, cancel := k.briefly(ctx)
		defer cancel()
		_ = k.audit(auditing, position) // whatever it cannot settle is a lack
	}
	return nil
}

// tableToRead returns the keeper's table. After a start without Kafka, it returns one of the saved state alone.
func (k *Keeper) tableToRead(ctx context.Context) (t *table, err error) {
	if k.inspect(func(loaded *table) { t = loaded }); t != nil {
		return t, nil
	}
	t = newTable(k.Scratch, nil)
	if !k.hasFiles() || k.loadSaved(ctx) != nil {
		return t, nil // the table is not complete, and the answer says so
	}
	saved := k.saved.Load()
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.savedAlone != nil && k.savedAlone.restoredFrom == saved {
		return k.savedAlone, nil
	} else if err := t.restore(&saved.snapshot, false); err != nil {
		return nil, err
	}
	k.savedAlone = t
	t.topicID, t.restoredFrom, t.complete = saved.end.TopicID, saved, saved.damage == nil
	for index := range saved.end.Last {
		for int(index) >= len(t.cursors) {
			t.cursors = append(t.cursors, cursor{})
		}
		t.cursors[index].next = saved.end.next(index)
	}
	return t, nil
}

func answerFrom(t *table, key string) *Answer {
	const mostCompared = 2000
	if key == "" {
		return &Answer{all: t.keys.view()}
	} else if records := t.keys.get(key); records.live() {
		return &Answer{Record: records.current()}
	}
	answer, keys, first, compared := &Answer{}, t.keys.view(), "", 0
	if keys.count > mostCompared { // a slip is mostly near the end of a key
		first = key[:len(key)*3/4]
	}
	for other, records := range keys.from(first) {
		if compared++; compared > mostCompared {
			break
		} else if records.live() {
			answer.OtherKeys = append(answer.OtherKeys, other)
		}
	}
	return answer
}

// lacksAfter returns what an answer lacks because the table could not be refreshed.
func (k *Keeper) lacksAfter(failure error, t *table, former []*Keeper) []loss.Lack {
	lack := loss.Lack{Cause: loss.Pending, Extent: block.Everything()}
	otherCluster := k.otherCluster.Load()
	notTakenOver := func(keeper *Keeper) bool { return t.former[keeper.Topic] == nil }
	switch {
	case failure == nil:
		return nil
	case otherCluster != nil:
		lack.Text = (*otherCluster).Error()
	case errors.Is(failure, errDamaged):
		lack.Cause, lack.Text = loss.Unreadable, failure.Error()
	case errors.Is(failure, errNeedsSaved):
		lack.Text = failure.Error()
	case t.complete && !slices.ContainsFunc(former, notTakenOver) && k.onlyWriter(t):
		return nil
	default:
		lack.Text = fmt.Sprintf("the state may be out of date, because Kafka may have updates that this daemon has not read (%v)", failure)
	}
	return []loss.Lack{lack}
}

// onlyWriter reports whether the ledger has a claim for every update that a table can lack.
// It has if this daemon wrote all that the log has gained since the state was saved.
func (k *Keeper) onlyWriter(t *table) bool {
	partitions := k.Book.Offsets()
	if !k.Writes || !k.Alone(k.Topic) || len(partitions) == 0 {
		return false
	}
	for index, offsets := range partitions {
		var from int64
		if saved := t.restoredFrom; saved != nil && saved.end.TopicID == offsets.TopicID {
			from = saved.end.next(index)
		}
		var read int64
		if int(index) < len(t.cursors) {
			read = t.cursors[index].next
		}
		if t.topicID != "" && t.topicID != offsets.TopicID || !offsets.Own(offsets.TopicID, min(max(from, offsets.Start), read), offsets.End) {
			return false
		}
	}
	return true
}

func (k *Keeper) lackOfWaiting(waiting []ledger.Entry) loss.Lack {
	var extent block.Extent
	var count uint64
	where := "still wait in the spool"
	for _, entry := range waiting {
		extent, count = extent.Union(entry.Extent), count+entry.Numbers.Len()
		if entry.To <= k.log.Oldest() {
			where = "have not been found in Kafka yet"
		}
	}
	text := fmt.Sprintf("%s accepted updates %s%s: see `ingestd status`", humanize.Comma(int64(count)), where, loss.Where(&extent))
	return loss.Lack{Cause: loss.Pending, Text: text, Extent: extent}
}

// touches reports whether the state of a wanted key could be another, had the updates not been lost.
func (l *lostUpdates) touches(want wanted, t *table) bool {
	switch {
	case !want.in(&l.Extent):
		return false
	case want != "":
		return !l.supersededBy(t.current(string(want)))
	}
	return l.Extent.Keys.Any(func(key string) bool { return !l.supersededBy(t.current(key)) })
}

// supersededBy reports whether every field of a key has been set since the lost updates, and with a later time than theirs.
func (l *lostUpdates) supersededBy(current *kgo.Record) bool {
	if current == nil || current.Value == nil {
		return false
	}
	state, err := record.DecodeState(current)
	if err != nil {
		return false
	}
	after := l.Acknowledged
	if last := l.Extent.Overall().Last; last != math.MaxInt64 { // which stands for times that are not known
		after = max(after, last)
	}
	return !slices.ContainsFunc(state.Schema.Fields, func(field topology.Field) bool {
		return field.Name != state.Schema.Key && state.Times[field.Name] <= after
	})
}
