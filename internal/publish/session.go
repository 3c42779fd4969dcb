package publish

import (
	"context"
	"errors"
	"maps"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
)

const (
	checkpointEvery = time.Second
	// A busy topic shows a lost tail in its offsets; an idle one has to be asked.
	verifyWhenIdle, verifyWhenBusy = 2 * time.Second, 15 * time.Second
)

var (
	errLostTail    = errors.New("the broker no longer has records that it confirmed")
	errNothingKept = errors.New("the log keeps nothing")
)

// session is one unbroken stretch of publishing, with one producer. While a
// round is sent the next is gathered, and neither waits for a checkpoint.
type session struct {
	*Publisher
	partitions []kafka.Partition
	producer   *kafka.Producer
	tails      map[int32]record.Place
	lastSent   atomic.Int64
}

// runSession returns nil once the log keeps nothing more to watch over.
func (p *Publisher) runSession(ctx context.Context) error {
	s := &session{Publisher: p}
	g, err := s.begin(ctx)
	if err != nil {
		return err
	}
	defer s.producer.Close()
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return g.run(ctx) })
	tasks.Go(func() error { return s.sendAll(ctx, g.rounds) })
	tasks.Go(func() error { return s.keepTidy(ctx) })
	if err := tasks.Wait(); !errors.Is(err, errNothingKept) {
		return err
	}
	p.marks.route(routing{}) // nothing is left that could be sent again
	return nil
}

func (s *session) begin(ctx context.Context) (g *gatherer, err error) {
	if s.partitions, err = s.Cluster.Partitions(ctx, s.Log.Topic()); err != nil {
		return nil, err
	}
	if err := s.rewind(ctx); err != nil {
		return nil, err
	}
	g = &gatherer{
		session: s, rounds: make(chan *round), routing: s.marks.routing,
		arrived: make([]arrivals, len(s.partitions)), letters: s.Letters.NewBag(),
	}
	if !g.routing.Folded && len(s.partitions) > g.routing.Partitions {
		g.routing.Partitions = len(s.partitions)
		s.marks.route(g.routing)
	}
	s.tails = map[int32]record.Place{}
	maps.Copy(s.tails, s.marks.head().Tails)
	if s.inDoubt {
		if err := s.learnArrivals(ctx, g.arrived); err != nil {
			return nil, err
		}
	}
	if s.Merger != nil {
		if err := s.Merger.Begin(ctx); err != nil {
			return nil, err
		}
	}
	s.producer, err = s.Cluster.NewProducer(ctx, s.partitions, s.Cluster.BatchLimit(ctx, s.Log.Topic(), s.guessedLimit))
	return g, err
}

func (s *session) sendAll(ctx context.Context, rounds <-chan *round) error {
	for idle := time.NewTicker(checkpointEvery); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case next := <-rounds:
			if err := s.send(ctx, next); err != nil {
				return err
			}
			s.report(nil)
		case <-idle.C:
		}
		if s.Log.Confirmed() >= s.Log.Synced() {
			s.inDoubt = false
			s.report(nil)
		}
	}
}

func (s *session) send(ctx context.Context, r *round) error {
	s.inDoubt = true
	send := s.producer.Send
	if topology.ChainName(s.Log.Topic()) { // the next session signs afresh, where the same bytes twice would look like a forger's copy
		send = s.producer.SendOnce
	}
	if err := send(ctx, r.Round); err != nil {
		return err
	}
	if err := s.moveTails(r); err != nil {
		return err
	}
	r.Release()
	s.Published.Add(float64(r.samples))
	now := time.Now()
	s.lastSent.Store(now.UnixNano())
	s.marks.advance(mark{r.upTo, now, maps.Clone(s.tails)}, s.Grace)
	return nil
}

func (s *session) moveTails(r *round) error {
	for partition, last := range r.found {
		if tail, sent := s.tails[partition]; !sent || tail.Offset < last.Offset {
			s.tails[partition] = last
		}
	}
	for stored := range r.Stored() {
		if tail, sent := s.tails[stored.Partition]; stored.First < 0 || sent && stored.First <= tail.Offset {
			return errLostTail
		}
		last := r.lasts[stored.Partition]
		s.tails[stored.Partition] = record.Place{TopicID: s.partitions[0].TopicID(), Offset: stored.Last, Source: last.Source, Seq: last.Numbers.From}
	}
	return nil
}

// keepTidy saves the checkpoint, and releases what Kafka has been seen to keep for the whole grace period.
func (s *session) keepTidy(ctx context.Context) error {
	for lastChecked := time.Now(); sleep.For(ctx, checkpointEvery); {
		err := s.Log.Checkpoint()
		idle := time.Since(time.Unix(0, s.lastSent.Load())) >= checkpointEvery
		if unchecked := time.Since(lastChecked); unchecked >= verifyWhenBusy || idle && unchecked >= verifyWhenIdle {
			head := s.marks.head()
			if held, err := s.holds(ctx, head); err != nil {
				return err
			} else if !held {
				return errLostTail
			}
			lastChecked = time.Now()
			err = errors.Join(err, s.Log.Release(s.marks.expire(s.Grace, head.Position)))
		}
		// Publishing is what frees a full disk, so it goes on regardless.
		s.Health.Report("checkpoint of "+s.Log.Topic(), err)
	}
	return ctx.Err()
}
