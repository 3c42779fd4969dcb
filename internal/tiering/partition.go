package tiering

import (
	"context"
	"errors"
	"time"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/backlog"
	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/topology"
)

// partition decides when one partition gets its next file.
type partition struct {
	*Tierer
	topic  *topology.Topic
	source kafka.Partition

	pending pending
	// fullAt is how many records probably fill a file. Each estimate and each file corrects it.
	fullAt int64
	// layout is the columns for the next file. It is set when the last file ended early because it lacked a column.
	layout *topology.Schema
	// lettered is the offset up to which dead letters have been written, so that a retried file does not repeat them.
	lettered int64
	// looked is when the store was last asked how far the partition has come.
	looked time.Time
	// The records before owedEnd have been due since a shot ended.
	owedEnd   int64
	owedSince time.Time
	stall     stall
}

// pending is the offsets that wait in Kafka, and when the first was published.
type pending struct {
	topicID   string
	from, end int64
	oldest    time.Time
	// unrecorded marks an expiry or a change of log that no footer mentions yet.
	unrecorded bool
	// stale is set once the log has changed so that the store must be asked again.
	stale bool
}

// follow brings the pending records up to the source, as far as that needs no asking.
func (p *partition) follow() {
	known := &p.pending
	if p.source.End == 0 { // whatever the store has, this log has nothing for it
		*known, p.lettered = pending{topicID: p.source.TopicID()}, 0
	}
	// While the log only grows, the known time of its oldest pending record stays valid.
	known.stale = known.stale || known.topicID != p.source.TopicID() || known.from < p.source.Start || known.end > p.source.End ||
		known.oldest.IsZero() && known.end != p.source.End
	known.end = p.source.End
}

// hasWork reports whether the store must be asked, because a file may be due or the pending records are not known.
func (p *partition) hasWork() bool {
	return p.pending.stale || p.owed() || p.due() || p.probablyFull() || !p.owned() && p.ownerUnseen()
}

func (p *partition) tier(ctx context.Context, flush bool) error {
	if !flush && (!p.hasWork() || p.stall.resting()) {
		return nil
	}
	if !flush && !p.owned() {
		if overdue, err := p.watch(ctx); !overdue {
			return err
		}
	}
	for all := flush || p.owed(); ; {
		file, err := p.nextFile(ctx)
		if err != nil {
			p.guessPending(ctx)
			return err
		}
		due := all || p.due()
		if p.pending.from == p.pending.end && !p.pending.unrecorded || !due && !p.probablyFull() {
			return nil
		}
		if !due {
			if full, err := file.estimate(ctx); err != nil || !full {
				return err
			}
		}
		// A writer that loses the race for a file number continues from the end of the winner's file.
		if written, err := file.write(ctx, due); !written && !errors.Is(err, archive.ErrConflict) {
			return err
		}
	}
}

// guessPending estimates the pending records while the cold store cannot be asked, so that the reported lag keeps growing.
// The next pass asks the store again.
func (p *partition) guessPending(ctx context.Context) {
	p.pending.topicID, p.pending.from = "", min(max(p.pending.from, p.source.Start), p.source.End)
	if first, _ := p.Cluster.First(ctx, &p.source, p.pending.from); first != nil {
		p.pending.oldest = first.Timestamp
	}
}

func (p *partition) due() bool {
	if p.pending.oldest.IsZero() {
		return p.pending.unrecorded
	}
	// tier_after is a deadline, so the work starts ahead of it.
	lead := max(p.topic.TierAfter/20, 2*roundEvery)
	// The end of a shot may have come while no daemon was watching.
	missedEnd := p.pending.oldest.Before(p.started) && p.topic.TieredAtShotEnd() && p.declared(p.topic) &&
		p.pending.oldest.UnixNano() < p.lastShotEnd(p.topic.Machine())
	return time.Since(p.pending.oldest) >= p.topic.TierAfter-lead || missedEnd || p.pending.unrecorded
}

// filling is the count of records that probably fills a file.
func (p *partition) filling() int64 { return max(p.fullAt, p.FileSize/kafka.DefaultBatchLimit, 1) }

func (p *partition) probablyFull() bool { return p.pending.end-p.pending.from >= p.filling() }

// nextFile asks the cold store where the partition's files end, and finds the records that are pending after that.
func (p *partition) nextFile(ctx context.Context) (*file, error) {
	snapshot := p.Archive.Snapshot(ctx, p.topic.Name, false)
	if snapshot.Away != nil {
		return nil, snapshot.Away
	}
	base := snapshot.Partition(p.source.Index)
	if last := base.Last(); last != nil && last.Unreadable != nil { // going on from the file before would store its samples twice
		return nil, last.Unreadable
	}
	p.looked = time.Now()
	tiered := base.Progress
	cursor, err := backlog.Resume(ctx, p.Cluster, &p.source, p.topic, tiered)
	if err != nil {
		return nil, err
	}
	if tiered.TopicID == p.source.TopicID() && tiered.Next > p.source.End {
		// Either the broker lost its last records, or another daemon tiered past the end seen here.
		if cursor, err = p.resumeAfresh(ctx, tiered); err != nil {
			return nil, err
		}
	}
	first, err := p.Cluster.First(ctx, &p.source, cursor.Next)
	if err != nil {
		return nil, err
	}
	if p.pending.topicID != "" && p.pending.topicID != p.source.TopicID() || cursor.Next < p.pending.from {
		p.lettered = 0
	}
	p.pending = pending{topicID: p.source.TopicID(), from: cursor.Next, end: p.source.End, unrecorded: cursor.Expired > 0}
	if first != nil {
		p.pending.oldest = first.Timestamp
	} else if cursor.Next < p.source.End { // the marks of transactions, which must not be taken for lost records once they expire
		p.pending.unrecorded = true
	}
	return &file{partition: p, base: base, cursor: cursor, bursts: p.newBurstPlacer(p.topic, snapshot)}, nil
}

func (p *partition) resumeAfresh(ctx context.Context, tiered coldfile.Progress) (*backlog.Cursor, error) {
	partitions, err := p.Cluster.Reachable(ctx, p.topic.Name)
	if err != nil {
		return nil, err
	}
	if int(p.source.Index) >= len(partitions) {
		return nil, kafka.ErrNoTopic
	} else if away := partitions[p.source.Index].Away; away != nil {
		return nil, away
	}
	p.source = partitions[p.source.Index]
	return backlog.Resume(ctx, p.Cluster, &p.source, p.topic, tiered)
}
