package tiering

import (
	"cmp"
	"context"
	"errors"
	"log/slog"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/spool/ledger"
	"github.com/ingestd/ingestd/internal/topology"
)

// keepAuditing audits each topic whose ledger has an open alarm. It runs beside the passes, since it waits for publishing.
func (t *Tierer) keepAuditing(ctx context.Context) {
	for sleep.For(ctx, roundEvery/4) {
		if !t.Ledger.Alarmed() {
			continue
		}
		for _, topic := range t.Topics() {
			if _, open := t.Ledger.Book(topic.Name).Alarms(); open && t.KafkaReady() && t.Archive.Away() == nil {
				if err := t.FlushTopic(ctx, topic); err != nil && ctx.Err() == nil {
					slog.Debug("the audit will be tried again", "topic", topic.Name, "error", err)
					sleep.For(ctx, roundEvery)
				}
			}
		}
	}
}

// FlushTopic tiers every record that Kafka has of a topic. Samples that were acknowledged before the call, and are still not
// in the cold store, are recorded as a gap.
func (t *Tierer) FlushTopic(ctx context.Context, topic *topology.Topic) error {
	book := t.Ledger.Book(topic.Name)
	alarms, _ := book.Alarms()
	claimed := book.Entries()
	if err := t.Publish(ctx, topic.Name); err != nil {
		if errors.Is(err, kafka.ErrPartlyAway) { // the other partitions need not wait
			_ = t.TierEarly(ctx, topic) // it fails for the same partition
		}
		return err
	}
	if err := t.TierEarly(ctx, topic); err != nil && (t.declared(topic) || !kafka.Absent(err)) {
		return err
	}
	if err := t.recordGaps(ctx, topic, claimed); err != nil {
		return err
	}
	book.Audited(alarms)
	_ = book.Save() // a read after a crash goes by its offsets while Kafka is away; the survey reports a ledger that cannot be saved
	return nil
}

// FlushShots tiers the announcements of every machine, so that a copy of the cold store knows every shot.
func (t *Tierer) FlushShots(ctx context.Context) (err error) {
	for _, topic := range t.Topology().Topics() {
		if topic.IsShots() && !t.Ledger.Book(topic.Name).Empty() {
			err = errors.Join(err, t.FlushTopic(ctx, topic))
		}
	}
	return err
}

func (t *Tierer) recordGaps(ctx context.Context, topic *topology.Topic, claimed []ledger.Entry) error {
	if len(claimed) == 0 {
		return nil
	}
	release, err := t.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer release()
	snapshot := t.Archive.Snapshot(ctx, topic.Name, false)
	if snapshot.Away != nil {
		return snapshot.Away
	}
	offsets, progress := t.Ledger.Book(topic.Name).Offsets(), snapshot.Progress()
	for _, index := range loss.Record(progress, cmp.Or(len(offsets), topic.Partitions), claimed, offsets) {
		if err := t.writeProgress(ctx, topic, snapshot.Partition(index), progress[index]); err != nil {
			return err
		}
	}
	return nil
}

// writeProgress commits a file without samples, only to record the progress in its footer.
func (t *Tierer) writeProgress(ctx context.Context, topic *topology.Topic, base *coldindex.Partition, progress coldfile.Progress) error {
	upload, err := t.Archive.NewUpload(ctx)
	if err != nil {
		return err
	}
	defer upload.Close()
	schema := &topic.Schema
	if last := base.Last(); last != nil { // a reader of several files should find the same columns in this one
		if schema, err = last.Schema(); err != nil {
			return err
		}
	}
	progress.First = progress.Next
	return t.commitFile(ctx, topic, base, coldfile.NewWriter(upload, schema, t.FileSize), upload, progress)
}

func (t *Tierer) reportGap(topic *topology.Topic, partition int32, gap *coldfile.Gap) {
	lost := loss.OfGap(topic.Name, partition, gap)
	slog.Error("gap in the cold store", "topic", topic.Name, "partition", partition, "gap", lost.String())
	t.Metrics.Gaps.WithLabelValues(topic.Name).Inc()
	if gap.Extent != nil {
		t.Metrics.Lost.WithLabelValues("kafka", "gap").Add(float64(lost.Samples))
	} else if book := t.Ledger.Book(topic.Name); !book.Empty() { // the ledger may know exactly what is gone
		book.Alarm()
	}
}
