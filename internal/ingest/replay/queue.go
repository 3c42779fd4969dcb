package replay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/backlog"
	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/base/formatversion"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/spool/ledger"
	"github.com/ingestd/ingestd/internal/topology"
)

// visitor takes one letter, which lasts until it returns, with the name of its queue and its number there.
type visitor func(queue string, letter *deadletter.Letter, stamp record.Stamp) error

// queue is the dead letters that are stored under one name, as they were when it was opened.
type queue struct {
	topic *topology.Topic
	// claims has the letters that this daemon acknowledged and that are not known to be tiered.
	claims []ledger.Entry
	// confirmed is how far Kafka had the queue's log before partitions was fetched.
	confirmed  spool.Position
	files      *archive.Snapshot
	partitions []kafka.Partition
	// unreached is set if a tier could not be asked, so that it is not known what is lost.
	unreached bool
}

// reading is one pass over a topic's queues, under its former names and its own.
type reading struct {
	*Queues
	queues []*queue
	lacks  []loss.Lack
}

func (r *reading) lack(cause loss.Cause, format string, args ...any) {
	r.lacks = append(r.lacks, loss.Lack{Cause: cause, Text: fmt.Sprintf(format, args...), Extent: block.Everything()})
}

// open fixes the end of every queue first, since a replay adds the letters that it refuses again to the last of them.
func (q *Queues) open(ctx context.Context, letters *topology.Topic) *reading {
	r := &reading{Queues: q}
	for _, topic := range letters.WithFormer() {
		r.queues = append(r.queues, r.openQueue(ctx, topic))
	}
	for _, former := range q.Notes.Renames().Unlisted(q.Intake.Rules().Topology, letters) {
		if !q.Ledger.Book(former).Empty() || q.ReadsArchive && len(q.Archive.Snapshot(ctx, former, false).Partitions) > 0 {
			r.lack(loss.Ambiguous, "%s", loss.Unlisted(letters, former))
		}
	}
	// A daemon that was restored from the cold store knows only from the notes there which letters were replayed.
	hasFiles := slices.ContainsFunc(r.queues, func(each *queue) bool { return each.files.Away == nil && len(each.files.Partitions) > 0 })
	if hasFiles {
		if err := q.Notes.Exchange(ctx); err != nil {
			r.lack(loss.Pending, "it is not known which letters were replayed: %v", err)
		}
	}
	return r
}

func (r *reading) openQueue(ctx context.Context, topic *topology.Topic) *queue {
	if topic.Parent != nil { // publishing can still make a dead letter of a state update
		r.Settle(ctx, topic.Parent.Name)
	}
	q := &queue{topic: topic, claims: r.Ledger.Book(topic.Name).Entries(), files: &archive.Snapshot{Away: errNoArchive, Remembered: true}}
	r.Settle(ctx, topic.Name)
	q.confirmed = r.Intake.Spool.Log(topic.Name).Confirmed()
	if r.ReadsArchive {
		q.files = r.Archive.Snapshot(ctx, topic.Name, true)
	}
	var err error
	q.partitions, err = r.Cluster.Partitions(ctx, topic.Name)
	if err != nil && !errors.Is(err, kafka.ErrNoTopic) {
		q.unreached = true
		r.lack(loss.Pending, "the latest letters of %s are in Kafka, which cannot be read: %v", topic.Name, err)
	}
	if !r.ReadsArchive && !q.whollyInKafka() {
		if files := r.Archive.Snapshot(ctx, topic.Name, true); len(files.Partitions) > 0 { // then it is no stand-in
			q.files = files
		}
	}
	if q.files.Away != nil && topic.Tiered() && !q.whollyInKafka() {
		q.unreached = true
		r.lack(loss.Pending, "the older letters of %s are in the cold store: %v", topic.Name, q.files.Away)
	}
	return q
}

var errNoArchive = errors.New("this daemon only ingests, and finds none of them under its cold.url: give it that of the daemon that tiers")

// whollyInKafka reports whether the queue can be read without the cold store: it had no files there, and Kafka has dropped nothing.
func (q *queue) whollyInKafka() bool {
	dropped := slices.ContainsFunc(q.partitions, func(p kafka.Partition) bool { return p.Start > 0 })
	return q.files.Remembered && len(q.files.Partitions) == 0 && !dropped
}

// scan visits each letter once, oldest first, and adds a lack for those that it cannot find. Only visit and ctx make it fail.
func (r *reading) scan(ctx context.Context, visit visitor) error {
	for _, q := range r.queues {
		if q.files.Away != nil {
			q.files = &archive.Snapshot{}
		}
		progress := q.files.Progress()
		for i := range q.files.Partitions {
			if err := r.scanFiles(ctx, q, &q.files.Partitions[i], visit); err != nil {
				return err
			}
		}
		for i := range q.partitions {
			if err := r.scanKafka(ctx, q, &q.partitions[i], progress, visit); err != nil {
				return err
			}
		}
		r.findLosses(q, progress)
	}
	return context.Cause(ctx)
}

// visitRows hands on the letters in a block of topology.LetterSchema.
func (q *queue) visitRows(rows *block.Block, visit visitor) error {
	parent, _ := topology.DeadLetterParent(q.topic.Name)
	for row := range rows.Rows {
		letter, stamp := deadletter.FromRow(parent, rows, row)
		if err := visit(q.topic.Name, letter, stamp); err != nil {
			return err
		}
	}
	return nil
}

func (r *reading) scanFiles(ctx context.Context, q *queue, partition *coldindex.Partition, visit visitor) error {
	for entry := range partition.Touching(coldindex.Anything) {
		var visitErr error
		file, err := entry.Open(ctx, r.Archive.Store)
		if err == nil {
			err = file.Each(func(rows *block.Block) error {
				visitErr = q.visitRows(rows, visit)
				return visitErr
			})
			file.Close()
		}
		switch {
		case visitErr != nil:
			return visitErr
		case errors.Is(err, coldfile.ErrDamaged), errors.Is(err, formatversion.ErrNewer):
			r.lack(loss.Unreadable, "%v", err)
		case err != nil:
			r.lack(loss.Pending, "%v", err)
		}
	}
	return nil
}

// scanKafka goes on where the files end, and moves the partition's progress to where it stops.
func (r *reading) scanKafka(ctx context.Context, q *queue, partition *kafka.Partition, progress map[int32]coldfile.Progress, visit visitor) error {
	var visitErr error
	cursor, err := backlog.Resume(ctx, r.Cluster, partition, q.topic, progress[partition.Index])
	if err == nil {
		err = cursor.Scan(ctx, backlog.Visitor{Samples: func(parts []block.Chunk) error {
			for i := 0; i < len(parts) && visitErr == nil; i++ {
				visitErr = q.visitRows(parts[i].Block, visit)
			}
			return visitErr
		}})
		progress[partition.Index] = cursor.Progress
	}
	if err != nil && visitErr == nil {
		q.unreached = true
		r.lack(loss.Pending, "the latest letters of %s are in Kafka, which cannot be read: %v", q.topic.Name, err)
	}
	return visitErr
}

// findLosses adds a lack for each gap that nobody has accepted, and for each acknowledged letter that the scan did not meet.
func (r *reading) findLosses(q *queue, progress map[int32]coldfile.Progress) {
	accepted := loss.AcceptedIn(r.Notes)
	for _, index := range slices.Sorted(maps.Keys(progress)) {
		scanned := &coldindex.Partition{Index: index, Absent: q.files.Partition(index).Absent, Progress: progress[index]}
		for _, lost := range loss.InPartition(q.topic.Name, scanned, nil) {
			if accepted.Note(&lost) == nil {
				r.lacks = append(r.lacks, lost.Lack())
			}
		}
	}
	if q.unreached {
		return
	}
	var waiting, lost uint64
	for _, claim := range loss.AccountedFor(progress).Outstanding(q.claims) {
		if claim.To > q.confirmed {
			waiting += claim.Numbers.Len()
		} else {
			lost += claim.Numbers.Len()
		}
	}
	if waiting > 0 {
		r.lack(loss.Pending, "%d letters of %s are still in the spool, on their way to Kafka", waiting, q.topic.Name)
	}
	if lost > 0 {
		r.Ledger.Book(q.topic.Name).Alarm()
		r.lack(loss.Lost, "%d letters of %s are in neither Kafka nor the cold store: see `ingestd gaps`", lost, q.topic.Name)
	}
}
