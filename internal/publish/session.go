package publish

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
)

const (
	checkpointEvery = time.Second
	// A busy topic shows a loss in its offsets; an idle one has to be asked.
	verifyWhenIdle, verifyWhenBusy = 2 * time.Second, 15 * time.Second
	// No broker loses records and is back within this time, so a busy topic with several writers is not asked at every round.
	quickestRestart = 100 * time.Millisecond
)

var (
	errRecordsLost    = errors.New("the broker no longer has records that it confirmed")
	errNothingKept    = errors.New("the log keeps nothing")
	errSessionDue     = errors.New("the log has entries again")
	errLeadersChanged = errors.New("other partitions are away than before")
)

// session is one unbroken stretch of publishing, with one producer. While a
// round is sent the next is gathered, and neither waits for a checkpoint.
type session struct {
	*Publisher
	partitions []kafka.Partition
	// away is why some partitions cannot be published to. The others go on, but the log is confirmed only up to the first
	// entry that must wait. A later session finds out what has arrived beyond that.
	away     error
	producer *kafka.Producer
	provers  record.OwnProvers
	// lastRecords and survivors go into the next resume point.
	lastRecords, survivors map[int32]record.Place
	// confirmedAt is when Kafka confirmed each partition's last record.
	confirmedAt map[int32]time.Time
	lastSent    atomic.Int64
	// partSent is when the last round began, if that ended in a sample.
	partSent time.Time
	// probing is set after a fault until Kafka confirms a round. Rounds are small meanwhile, so that they take little from other topics.
	probing atomic.Bool
}

// runSession returns nil once the log keeps nothing more to watch over.
func (p *Publisher) runSession(ctx context.Context) error {
	if err := p.rewinding.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.rewinding.Release(1)
	defer p.Pace.watch()()
	defer p.ahead.Store(nil)
	const sessionBytes = 24 << 10 // mostly the stacks of its goroutines
	hold := p.Memory.Lasting(memory.Topics)
	hold.Resize(sessionBytes)
	defer hold.Release()
	s := &session{Publisher: p, confirmedAt: map[int32]time.Time{}}
	s.probing.Store(!p.failingSince.IsZero())
	g, err := s.begin(ctx)
	if err != nil {
		return err
	}
	defer s.producer.Close()
	s.producer.GiveUp = s.holdsUpOthers
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return g.run(ctx) })
	tasks.Go(func() error { return s.sendAll(ctx, g.rounds) })
	tasks.Go(func() error { return s.checkpointAndRelease(ctx) })
	if err := tasks.Wait(); !errors.Is(err, errNothingKept) {
		return err
	}
	p.points.setRouting(routing{}) // nothing is left that could be sent again
	return nil
}

func (s *session) begin(ctx context.Context) (g *gatherer, err error) {
	if s.partitions, err = s.Cluster.Reachable(ctx, s.Log.Topic()); err != nil {
		return nil, err
	}
	s.away = kafka.FirstAway(s.partitions)
	if err := s.rewind(ctx, s.partitions); err != nil {
		return nil, err
	}
	g = &gatherer{
		session: s, rounds: make(chan *round), routing: s.points.routing,
		arrived: make([]arrivals, len(s.partitions)), letters: s.Letters.NewBag(),
	}
	if !g.routing.Remapped && len(s.partitions) > g.routing.Partitions {
		g.routing.Partitions = len(s.partitions)
		s.points.setRouting(g.routing)
	}
	s.lastRecords = map[int32]record.Place{}
	maps.Copy(s.lastRecords, s.points.newest().LastRecords)
	s.survivors = maps.Clone(s.points.newest().Survivors)
	if s.inDoubt.Load() {
		if err := s.learnArrivals(ctx, g.arrived); err != nil {
			return nil, err
		}
	}
	newProducer := s.Cluster.NewPooledProducer
	if topology.ChainName(s.Log.Topic()) {
		newProducer = s.Cluster.NewProducer
	}
	s.producer, err = newProducer(ctx, s.partitions, s.Cluster.BatchLimit(ctx, s.Log.Topic(), s.guessedLimit))
	return g, err
}

// holdsUpOthers reports whether a round that keeps failing should give up its memory. The spool still has its entries.
func (s *session) holdsUpOthers(failing time.Duration) bool {
	const patience = time.Second
	return (s.probing.Load() || failing > patience) && (s.Memory.Account(memory.Publishing).Waiting > 0 ||
		s.Memory.Account(memory.LargeSamples).Bytes > 0 && s.Memory.Contended())
}

func (s *session) sendAll(ctx context.Context, rounds <-chan *round) error {
	for unreported := 0; ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case next := <-rounds:
			if err := s.send(ctx, next); err != nil {
				return err
			}
			s.report(s.away)
			// Sent may wait for tiering, which cannot go on in the middle of a sample.
			if unreported += next.Size(); s.Sent != nil && !next.endsInSample {
				s.Sent(ctx, unreported)
				unreported = 0
			}
		case <-time.After(s.Pace.stretch(checkpointEvery)):
		}
		if s.Log.Confirmed() >= s.Log.Synced() {
			s.inDoubt.Store(false)
			s.wentAhead.Store(false)
			s.learnFrom = nil
			s.report(s.away)
		} else if s.away != nil {
			s.report(s.away)
		}
	}
}

func (s *session) send(ctx context.Context, r *round) error {
	defer r.memory.Release()
	s.inDoubt.Store(true)
	send := s.producer.Send
	if topology.ChainName(s.Log.Topic()) { // the next session signs afresh, where the same bytes twice would look like a forger's copy
		send = s.producer.SendOnce
	}
	began := time.Now()
	if err := send(ctx, r.Round); err != nil {
		return err
	} else if !s.partSent.IsZero() && time.Since(s.partSent) > record.PartPatience/2 {
		return errSampleTooSlow
	}
	if s.partSent = (time.Time{}); r.endsInSample {
		s.partSent = began
	}
	if err := s.verifyOffsets(ctx, r); err != nil {
		return err
	}
	s.probing.Store(false)
	s.noteLastRecords(r)
	r.Release()
	now := time.Now()
	if s.lastSent.Store(now.UnixNano()); r.ahead {
		s.wentAhead.Store(true)
		s.ahead.Store(&lead{r.upTo, s.away})
		return nil
	}
	s.Published.Add(float64(r.samples))
	s.points.advance(resumePoint{r.upTo, now, maps.Clone(s.lastRecords), maps.Clone(s.survivors)}, s.Grace)
	return nil
}

// verifyOffsets makes sure that a round was stored behind the earlier ones, and not in the place of records that were lost.
func (s *session) verifyOffsets(ctx context.Context, r *round) error {
	doubtful := map[int32]record.Place{}
	for stored := range r.Stored() {
		last, sent := s.lastRecords[stored.Partition]
		if survivor, survived := s.survivors[stored.Partition]; survived {
			last, sent = survivor, true
		}
		switch {
		case stored.First < 0, sent && stored.First <= last.Offset:
			return errRecordsLost
		case sent && stored.First > last.Offset+1 && time.Since(s.confirmedAt[stored.Partition]) >= quickestRestart:
			doubtful[stored.Partition] = last // another writer may have filled the offsets of a loss
		}
		s.confirmedAt[stored.Partition] = time.Now()
	}
	if len(doubtful) == 0 {
		return nil
	}
	return s.verify(ctx, resumePoint{LastRecords: doubtful})
}

func (s *session) verify(ctx context.Context, point resumePoint) error {
	partitions, err := s.Cluster.Reachable(ctx, s.Log.Topic())
	if err != nil {
		return err
	}
	for i := range min(len(partitions), len(s.partitions)) {
		if (partitions[i].Away == nil) != (s.partitions[i].Away == nil) {
			return cmp.Or(kafka.FirstAway(partitions), errLeadersChanged)
		}
	}
	held, err := point.heldBy(ctx, s.Cluster, partitions)
	if err == nil && !held {
		return errRecordsLost
	}
	return err
}

func (s *session) noteLastRecords(r *round) {
	for partition, found := range r.found {
		if last, sent := s.lastRecords[partition]; !sent || last.Offset < found.Offset {
			s.lastRecords[partition] = found
		}
	}
	topicID := s.partitions[0].TopicID()
	for stored := range r.Stored() {
		stamp := r.lastStamps[stored.Partition]
		s.lastRecords[stored.Partition] = record.Place{TopicID: topicID, Offset: stored.Last, Source: stamp.Source, Seq: stamp.Numbers.From}
		delete(s.survivors, stored.Partition)
		s.Book.Published(stored.Partition, topicID, stored.First, stored.Last+1)
	}
}

// checkpointAndRelease saves the checkpoint, and releases what Kafka has been seen to keep for the whole grace period.
func (s *session) checkpointAndRelease(ctx context.Context) error {
	for lastChecked := time.Now(); ; {
		asked := false
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.checkNow:
			asked = true
		case <-time.After(s.Pace.stretch(checkpointEvery)):
		}
		err := s.Log.Checkpoint()
		verifyEvery := verifyWhenBusy
		if idle := time.Since(time.Unix(0, s.lastSent.Load())) >= checkpointEvery; idle || s.away != nil {
			verifyEvery = s.Pace.stretch(verifyWhenIdle)
		}
		if asked || time.Since(lastChecked) >= verifyEvery {
			newest := s.points.newest()
			if err := s.verify(ctx, newest); err != nil {
				return err
			}
			lastChecked = time.Now()
			if needed := s.points.expire(s.Grace, newest.Position); s.away == nil { // a partition that is away may come back with less
				err = errors.Join(err, s.Log.Release(needed))
			}
		}
		// Publishing is what frees a full disk, so it goes on regardless.
		s.Health.Report("checkpoint of "+s.Log.Topic(), err)
	}
}
