// Package publish moves each topic's log from the spool to Kafka, in order and at least once.
package publish

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/base/health"
	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
)

const (
	firstRetry, slowestRetry = 50 * time.Millisecond, time.Second
	// A fault that heals sooner, such as a topic still being created, is not worth a report.
	reportAfter = 2 * time.Second
)

// Merger turns the entries of a state topic into records.
type Merger interface {
	Begin(context.Context) error
	Merge(entry *spool.Entry, stamp record.Stamp, partition int32, fits func(*kgo.Record) bool) ([]*kgo.Record, *deadletter.Letter)
}

// Counter is what a publisher counts with.
type Counter interface{ Add(float64) }

// Options configures a publisher.
type Options struct {
	Log     *spool.Log
	Cluster *kafka.Cluster
	Merger  Merger // for a state topic
	// Sign signs a record that is a link of a chain.
	Sign    func(topic string, r *kgo.Record)
	Letters *deadletter.Writer
	Health  *health.Board
	// Grace is how long confirmed entries are kept, in case the broker loses them.
	Grace time.Duration
	// TopicMissing is called when Kafka does not have the topic.
	TopicMissing       func()
	Published, Rewinds Counter
}

// Publisher publishes one log.
type Publisher struct {
	Options
	marks *marks
	// inDoubt is set while Kafka may have entries past the confirmed position.
	inDoubt      bool
	failingSince time.Time
	// lettered is the position up to which entries have their dead letters, should a round be tried again.
	lettered spool.Position
	// guessedLimit stands in for the topic's size limit where Kafka does not tell that.
	guessedLimit int
}

// New returns a publisher that goes on from the log's checkpoint.
func New(options Options) *Publisher {
	return &Publisher{Options: options, marks: loadMarks(options.Log), inDoubt: options.Log.Unconfirmed() > 0, guessedLimit: kafka.DefaultBatchLimit}
}

// Run publishes until ctx ends. Any fault ends a session, and the next one starts by asking Kafka what it has.
func (p *Publisher) Run(ctx context.Context) {
	retry := firstRetry
	for {
		if !p.Log.Kept() {
			p.report(nil) // what it watched over may have made room for others during a fault
			if p.Log.Follow(ctx, p.Log.Confirmed()+1) != nil {
				return
			}
		}
		err := p.runSession(ctx)
		if ctx.Err() != nil {
			return
		}
		if p.failingSince.IsZero() {
			retry = firstRetry
		}
		p.report(err)
		if errors.Is(err, kafka.ErrNoTopic) {
			p.TopicMissing()
		} else if errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge) {
			p.guessedLimit /= 2
		}
		if !sleep.For(ctx, retry) {
			return
		}
		retry = min(2*retry, slowestRetry)
	}
}

func (p *Publisher) report(err error) {
	subject := "publishing " + p.Log.Topic()
	switch {
	case err == nil:
		p.failingSince = time.Time{}
		p.Health.Report(subject, nil)
	case p.failingSince.IsZero():
		p.failingSince = time.Now()
		slog.Debug("publishing paused", "topic", p.Log.Topic(), "error", err)
	case time.Since(p.failingSince) >= reportAfter:
		p.Health.ReportOnKafka(subject, fmt.Errorf("held in the spool: %w", err))
	}
}

// Drain returns once Kafka is seen to have all that is in the log now.
func (p *Publisher) Drain(ctx context.Context) error {
	for target := p.Log.Written(); ; {
		if err := p.Log.WaitConfirmed(ctx, target); err != nil || !p.Log.Kept() {
			return err
		}
		head := p.marks.head()
		if held, err := p.holds(ctx, head); err == nil && held && head.Position >= target {
			return nil
		}
		if !sleep.For(ctx, 100*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
}

func (p *Publisher) holds(ctx context.Context, m mark) (bool, error) {
	partitions, err := p.Cluster.Partitions(ctx, p.Log.Topic())
	if err != nil {
		return false, err
	}
	return m.holds(ctx, p.Cluster, partitions)
}
