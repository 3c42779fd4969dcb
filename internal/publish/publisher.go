// Package publish moves each topic's log from the spool to Kafka, in order and at least once.
package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/ingestd/ingestd/internal/base/health"
	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/spool/ledger"
)

const (
	firstRetry, slowestRetry = 50 * time.Millisecond, time.Second
	// A fault that heals sooner, such as a topic still being created, is not worth a report.
	reportAfter = 2 * time.Second
)

// Merger turns the entries of a state topic into records.
type Merger interface {
	// Begin is called before a session's first entry of state.
	Begin(context.Context) error
	// Merge returns an entry's record, or nil if it needs none, and a dead letter if it refuses the update.
	Merge(entry *spool.Entry, stamp record.Stamp, partition int32, fits func(*kgo.Record) bool) (*kgo.Record, *deadletter.Letter, error)
}

// Counter is what a publisher counts with.
type Counter interface{ Add(float64) }

// Options configures a publisher.
type Options struct {
	Log *spool.Log
	// Book is the topic's ledger. It is told the offsets of what is published, and every sign of a loss.
	Book    *ledger.Book
	Cluster *kafka.Cluster
	Merger  Merger
	// Sign signs a record that is a link of a chain.
	Sign    func(topic string, r *kgo.Record) error
	Letters *deadletter.Writer
	Health  *health.Board
	Memory  *memory.Budget
	// Pace is shared by the publishers of a daemon. Without it, a publisher has its own.
	Pace *Pace
	// Grace is how long confirmed entries are kept, in case the broker loses them.
	Grace time.Duration
	// TopicMissing is called when Kafka does not have the topic, with the count of partitions that it had, or 0.
	TopicMissing       func(ctx context.Context, partitions int)
	Published, Rewinds Counter
	// Sent, if set, is called with the size of each round that Kafka has confirmed. The next one waits until it returns.
	Sent func(ctx context.Context, bytes int)
}

// Publisher publishes one log.
type Publisher struct {
	Options
	points *resumePoints
	// rewinding is held by whatever may move the resume points back: a session, or the check between sessions.
	rewinding *semaphore.Weighted
	// inDoubt is set while Kafka may have entries past the confirmed position.
	inDoubt atomic.Bool
	// wentAhead is set while that may be much, because rounds were sent past entries whose partition was away.
	wentAhead atomic.Bool
	// ahead is set while a session is doing that.
	ahead atomic.Pointer[lead]
	// learnFrom has, for each partition, the offset from which Kafka may have what is in doubt. Only sessions use it.
	learnFrom map[int32]int64
	// checkNow has the session verify its resume point without waiting for its turn.
	checkNow     chan struct{}
	failingSince time.Time
	// lettersUpTo is the position up to which entries have their dead letters, should a round be tried again.
	lettersUpTo spool.Position
	// guessedLimit stands in for the topic's size limit where Kafka does not tell that.
	guessedLimit int
}

// lead is how far the log has been sent to the partitions that are there, and why the others are not.
type lead struct {
	upTo spool.Position
	away error
}

// SentUpTo returns the position up to which Kafka has all entries but those of partitions that are away.
func (p *Publisher) SentUpTo() spool.Position {
	if ahead := p.ahead.Load(); ahead != nil {
		return max(ahead.upTo, p.Log.Confirmed())
	}
	return p.Log.Confirmed()
}

// New returns a publisher that goes on from the log's checkpoint.
func New(options Options) *Publisher {
	p := &Publisher{Options: options, points: loadResumePoints(options.Log), rewinding: semaphore.NewWeighted(1), guessedLimit: kafka.DefaultBatchLimit}
	p.checkNow, p.Pace = make(chan struct{}, 1), cmp.Or(p.Pace, new(Pace))
	p.inDoubt.Store(options.Log.Unconfirmed() > 0)
	return p
}

// Run publishes until ctx ends. Any fault ends a session, and the next one starts by asking Kafka what it has.
func (p *Publisher) Run(ctx context.Context) {
	retry := firstRetry
	for ctx.Err() == nil {
		if !p.Log.Kept() {
			p.report(nil) // what it watched over may have made room for others during a fault
			if !p.awaitEntries(ctx) {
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
			p.TopicMissing(ctx, p.points.routing.Partitions)
		} else if errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge) {
			p.guessedLimit /= 2
		}
		stop := p.Pace.watch()
		sleep.For(ctx, min(p.Pace.stretch(retry), 10*slowestRetry))
		stop()
		retry = min(2*retry, slowestRetry)
	}
}

// awaitEntries keeps checking Kafka until the log has an entry. It returns false once ctx ends.
func (p *Publisher) awaitEntries(ctx context.Context) bool {
	for ctx.Err() == nil && !p.Log.Kept() {
		if p.Book.Empty() { // it has nothing to lose until the log has an entry
			p.await(ctx, p.Log.Confirmed()+1, time.Minute)
			continue
		}
		stop := p.Pace.watch()
		if err := p.verifyReleased(ctx); err != nil { // the daemon reports a Kafka that is away
			slog.Debug("could not check what Kafka confirmed", "topic", p.Log.Topic(), "error", err)
		}
		p.await(ctx, p.Log.Confirmed()+1, p.Pace.stretch(verifyWhenIdle))
		stop()
	}
	return ctx.Err() == nil
}

// await returns when the log is synced up to a position, or when its patience ends.
func (p *Publisher) await(ctx context.Context, position spool.Position, patience time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if p.Log.Follow(ctx, position) != nil {
		<-ctx.Done() // a failed log answers at once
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

// Drain returns once Kafka is seen to have all that the log keeps now. With nothing kept, it does not wait for Kafka.
func (p *Publisher) Drain(ctx context.Context) error {
	return p.drain(ctx, func() error {
		brief, cancel := context.WithTimeout(ctx, verifyWhenIdle)
		defer cancel()
		if err := p.verifyReleased(brief); errors.Is(err, errSessionDue) {
			return err
		}
		return nil
	})
}

// Verify is Drain that also waits for the check of what the log has released. By then every loss so far has raised its alarm.
func (p *Publisher) Verify(ctx context.Context) error {
	return p.drain(ctx, func() error { return p.verifyReleased(ctx) })
}

func (p *Publisher) drain(ctx context.Context, verifyReleased func() error) error {
	const retryAfter = 50 * time.Millisecond
	for target := p.Log.Written(); ; {
		if err := p.awaitConfirmed(ctx, target); err != nil {
			return err
		}
		if newest := p.points.newest(); !p.Log.Kept() {
			if verifyReleased() == nil {
				return nil
			}
		} else if held, err := p.holds(ctx, newest); err == nil && held && newest.Position >= target {
			return nil
		} else if err == nil && !held {
			p.askForCheck()
		}
		if !sleep.For(ctx, retryAfter) {
			return context.Cause(ctx)
		}
	}
}

// awaitConfirmed fails once only a partition that is away keeps the log from being confirmed.
func (p *Publisher) awaitConfirmed(ctx context.Context, target spool.Position) error {
	for {
		brief, cancel := context.WithTimeout(ctx, reportAfter)
		err := p.Log.WaitConfirmed(brief, target)
		waited := brief.Err() != nil && ctx.Err() == nil
		if cancel(); err == nil || !waited {
			return err
		} else if ahead := p.ahead.Load(); ahead != nil && ahead.upTo >= target {
			return fmt.Errorf("%w in the spool: %w", kafka.ErrPartlyAway, ahead.away)
		}
	}
}

func (p *Publisher) askForCheck() {
	select {
	case p.checkNow <- struct{}{}:
	default:
	}
}

func (p *Publisher) holds(ctx context.Context, point resumePoint) (bool, error) {
	partitions, err := p.Cluster.Reachable(ctx, p.Log.Topic())
	if err != nil {
		return false, err
	}
	return point.heldBy(ctx, p.Cluster, partitions)
}
