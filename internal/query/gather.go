package query

import (
	"cmp"
	"context"
	"slices"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/shot"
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
		if err := r.suspectEnds(ctx, topic); err != nil {
			return err
		}
	}
	unlisted := r.openUnlisted(ctx)
	known := r.placeBursts(slices.Concat(parts, unlisted))
	for _, p := range parts {
		if err := r.addKafka(ctx, p); err != nil { // before the files, which will not expire meanwhile
			return err
		}
	}
	if len(r.learned.bursts) > known {
		return errAgain
	}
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
	return r.finishScratch()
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
	for i := 0; len(r.Keys) > 0 && i < len(p.snapshot.Partitions); i++ {
		for _, name := range p.snapshot.Partitions[i].Series {
			r.keys.note(name.Key())
		}
	}
	return p
}

// placeBursts joins every known burst to the shots. It returns the number of bursts that earlier attempts found in Kafka.
func (r *Result) placeBursts(parts []*part) int {
	bursts := slices.Clone(r.learned.bursts)
	for _, p := range parts {
		snapshot := p.snapshot
		if r.Live {
			snapshot = cmp.Or(r.engine.Archive.Latest(p.topic.Name), snapshot)
		}
		bursts = append(bursts, snapshot.Bursts()...)
		for _, claim := range p.claims {
			bursts = append(bursts, claim.Extent.Bursts...)
		}
	}
	r.placements = r.timeline.Join(bursts)
	r.suspects.triggered = map[shot.BurstID]bool{}
	for _, burst := range bursts {
		id := shot.IDOf(&burst)
		r.suspects.triggered[id] = r.suspects.triggered[id] || burst.TriggerArrival != 0
	}
	return len(r.learned.bursts)
}

// addFiles selects from the files of a part. The place is the part's index among the topic's names.
func (r *Result) addFiles(p *part, place int) error {
	if p.snapshot.Away != nil {
		return nil // suspectStore judges a store that is away
	}
	for _, partition := range p.snapshot.Partitions {
		for _, absence := range partition.Absent {
			if !r.learned.relist && r.touches(&absence.Extent) && r.unaccepted(loss.OfAbsence(p.topic.Name, partition.Index, &absence)) {
				return errStale // the files may have been put back
			}
		}
		if len(partition.Unreadable) == 0 && !slices.ContainsFunc(partition.Series, r.wantsSeries) {
			continue
		}
		for file := range partition.Touching(r.touches) {
			r.suspects.noteDoubts(&file.Extent, r.placements)
			if err := r.addSource(&source{entry: file, order: place<<28 + int(file.Number)}); err != nil {
				return err
			}
		}
	}
	return nil
}

// addSource selects from one file. A file that cannot be read, or a part of one, is a lack.
func (r *Result) addSource(from *source) error {
	selected := false
	err := r.eachPiece(from, func(p *piece) error {
		if sound, err := r.verify(p); !sound {
			return err
		}
		selected = true
		if r.tally != nil {
			return r.count(p)
		}
		p.window.hasSamples = true
		r.weigh(p)
		return nil
	})
	if selected {
		r.sources = append(r.sources, from)
	}
	if err == nil && selected && r.tally != nil && !r.learned.relist {
		err = r.files.check(from)
	}
	return r.noteUnreadable(from, 0, err)
}

// eachPiece visits what the query selects of a file.
func (r *Result) eachPiece(from *source, visit func(*piece) error) error {
	schema, runs, err := r.files.contents(from)
	if err != nil {
		return err
	}
	presented := r.presented(schema)
	for i, run := range runs {
		found, wanted := r.locate(schema, run.Series, run.First, run.Last)
		if !wanted {
			continue
		}
		r.eachSelected(&found, func(p piece) {
			if sound, verified := from.sound[run.Group]; err == nil && (sound || !verified) {
				p.schema, p.file, p.run, p.order = presented, from, &run, from.order<<24+i
				err = visit(&p)
			}
		})
	}
	return err
}
