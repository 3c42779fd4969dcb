package query

import (
	"cmp"
	"context"
	"slices"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/spool/ledger"
	"github.com/ingestd/ingestd/internal/topology"
)

// part is the samples that a topic has under one of its names, in the cold store, in Kafka and in the spool.
type part struct {
	topic    *topology.Topic
	snapshot *archive.Snapshot
	// claims lists the samples that this daemon had acknowledged, and not seen tiered, when the read began.
	claims []ledger.Entry
	// partitions is empty if Kafka has no such topic, or is away.
	partitions []kafka.Partition
	kafkaAway  error
	// progress is how far each partition has been read, in the files and then in Kafka.
	progress map[int32]coldfile.Progress
}

// gather selects samples from each partition's files, and from Kafka beyond the end of those files.
func (r *Result) gather(ctx context.Context) error {
	var parts []*part
	for _, topic := range r.Topic.WithFormer() {
		parts = append(parts, r.openPart(ctx, topic))
		if err := cmp.Or(context.Cause(ctx), r.suspectEnds(ctx, topic)); err != nil {
			return err
		}
	}
	unlisted := r.openUnlisted(ctx)
	r.parts = slices.Concat(parts, unlisted)
	r.placeBursts(r.parts)
	r.traceOrigins()
	for _, p := range parts {
		if err := r.addKafka(ctx, p); err != nil { // before the files, which will not expire meanwhile
			return err
		}
	}
	if len(r.newBursts) > 0 {
		return errAgain
	} else if err := r.restartGatherer(nil); err != nil {
		return err
	}
	r.pieces.ofKafka = len(r.pieces.schemas)
	for place, p := range parts {
		if err := r.addFiles(p, place); err != nil {
			return err
		}
		r.suspect(p)
	}
	r.suspectNames(parts, unlisted)
	for _, p := range slices.Backward(parts) {
		if err := r.addPrevious(p); err != nil {
			return err
		}
	}
	return r.choosePrevious()
}

// openPart reads the ledger before it lists the files, and Kafka is read later. A claim leaves the ledger only once a file
// has its samples, so this order misses none.
func (r *Result) openPart(ctx context.Context, topic *topology.Topic) *part {
	p := &part{topic: topic, snapshot: &archive.Snapshot{Topic: topic.Name}}
	if e := r.engine; e.Running != nil {
		if log := e.Spool.Log(topic.Name); !r.Live {
			_ = log.WaitSynced(ctx, log.Written()) // what could not be synced was never acknowledged
		}
		p.claims = slices.DeleteFunc(e.Ledger.Book(topic.Name).Entries(), func(entry ledger.Entry) bool { return entry.Tiered })
	}
	if !r.Live {
		p.snapshot = r.engine.Archive.Snapshot(ctx, topic.Name, r.learned.relist)
	}
	p.progress = p.snapshot.Progress()
	for i := range p.snapshot.Partitions {
		r.keys.noteFiles(ctx, &p.snapshot.Partitions[i])
	}
	return p
}
