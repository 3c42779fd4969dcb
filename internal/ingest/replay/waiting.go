package replay

import (
	"context"
	"errors"
	"slices"

	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/topology"
)

// Backlog counts the letters of one queue.
type Backlog struct {
	// Topic is "unrouted" for the letters of no topic.
	Topic    string `json:"topic"`
	Waiting  int    `json:"waiting"`
	Replayed int    `json:"replayed"`
}

// Backlogs returns those of the topics that have any letters. A nil topic stands for the unrouted ones.
func (q *Queues) Backlogs(ctx context.Context, topics []*topology.Topic, allowPartial bool) (all []Backlog, lacks []loss.Lack, err error) {
	names := make([]string, len(topics))
	for i, topic := range topics {
		names[i] = q.lettersOf(&Request{Topic: topic}).Name
	}
	all = []Backlog{}
	for i, listed := range q.Cluster.List(ctx, names) {
		request := &Request{Topic: topics[i], AllowPartial: allowPartial}
		if listed.Err != nil && !errors.Is(listed.Err, kafka.ErrNoTopic) {
			return nil, nil, listed.Err
		} else if !q.mayHaveLetters(ctx, q.lettersOf(request), listed.Partitions) {
			continue
		}
		listing, lacking, err := q.List(ctx, request)
		if err != nil {
			return nil, nil, err
		}
		backlog := Backlog{Topic: "unrouted"}
		if topics[i] != nil {
			backlog.Topic = topics[i].Name
		}
		for _, tally := range listing.Reasons {
			backlog.Waiting, backlog.Replayed = backlog.Waiting+tally.Count-tally.Replayed, backlog.Replayed+tally.Replayed
		}
		if lacks = append(lacks, lacking...); len(listing.Reasons) > 0 {
			all = append(all, backlog)
		}
	}
	return all, lacks, nil
}

// mayHaveLetters goes by what is known already, so that thousands of empty queues cost little.
func (q *Queues) mayHaveLetters(ctx context.Context, letters *topology.Topic, partitions []kafka.Partition) bool {
	inKafka := slices.ContainsFunc(partitions, func(p kafka.Partition) bool { return p.End > 0 })
	if inKafka || len(letters.WithFormer()) > 1 || !q.Ledger.Book(letters.Name).Empty() {
		return true
	} else if !q.ReadsArchive {
		return false
	}
	files := q.Archive.Latest(letters.Name)
	if files == nil {
		files = q.Archive.Snapshot(ctx, letters.Name, false)
	}
	return len(files.Partitions) > 0
}
