package publish

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/record"
	"github.com/ingestd/ingestd/internal/spool"
)

const (
	checkpointEvery = time.Second
	// A busy topic shows a lost tail in its offsets; an idle one has to be asked.
	verifyWhenIdle, verifyWhenBusy = 2 * time.Second, 15 * time.Second
)

var errLostTail = errors.New("the broker no longer has records that it confirmed")

// session is one unbroken stretch of publishing, with one producer.
type session struct {
	*Publisher
	partitions []kafka.Partition
	routing    routing
	producer   *kafka.Producer
	arrived    []arrivals
	tails      map[int32]record.Place

	// The round being gathered.
	records []*kgo.Record
	size    int
	samples uint64
	letters *deadletter.Bag

	source                           spool.Source
	sourceText                       string
	lastSent, lastSaved, lastChecked time.Time
}

// runSession returns nil once the log keeps nothing more to watch over.
func (p *Publisher) runSession(ctx context.Context) (err error) {
	s := &session{Publisher: p, letters: p.Letters.NewBag(), lastChecked: time.Now()}
	if err := s.begin(ctx); err != nil {
		return err
	}
	defer s.producer.Close()
	for reader := p.Log.NewReader(p.Log.Confirmed()); p.Log.Kept() || p.Log.Unconfirmed() > 0; {
		if reader.Position() < p.Log.Synced() {
			err = s.publishNext(ctx, reader)
		} else {
			s.inDoubt = false
			s.await(ctx, reader.Position()+1)
		}
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		if err := s.tidy(ctx); err != nil {
			return err
		}
		p.report(nil)
	}
	p.marks.route(routing{}) // nothing is left that could be sent again
	return nil
}

func (s *session) begin(ctx context.Context) (err error) {
	if s.partitions, err = s.Cluster.Partitions(ctx, s.Log.Topic()); err != nil {
		return err
	}
	if err := s.rewind(ctx); err != nil {
		return err
	}
	if s.routing = s.marks.routing; !s.routing.Folded && len(s.partitions) > s.routing.Partitions {
		s.routing.Partitions = len(s.partitions)
		s.marks.route(s.routing)
	}
	s.tails, s.arrived = map[int32]record.Place{}, make([]arrivals, len(s.partitions))
	maps.Copy(s.tails, s.marks.head().Tails)
	if s.inDoubt {
		if err := s.learnArrivals(ctx); err != nil {
			return err
		}
	}
	if s.Merger != nil {
		if err := s.Merger.Begin(ctx); err != nil {
			return err
		}
	}
	s.producer, err = s.Cluster.NewProducer(s.Log.Topic(), s.Cluster.BatchLimit(ctx, s.Log.Topic(), s.guessedLimit))
	return err
}

// await returns when the log reaches a position, or when it is time to tidy.
func (s *session) await(ctx context.Context, position spool.Position) {
	ctx, cancel := context.WithTimeout(ctx, checkpointEvery)
	defer cancel()
	if s.Log.WaitSynced(ctx, position) != nil {
		<-ctx.Done() // a failed log answers at once
	}
}

func (s *session) publishNext(ctx context.Context, reader *spool.Reader) error {
	entries, err := reader.Next()
	if err != nil {
		return err
	}
	for i := range entries {
		if err := s.add(&entries[i]); err != nil {
			return err
		}
		// Merged state can be far larger than its updates.
		if s.size >= spool.MaxEntrySize || len(s.records) >= kafka.MaxRoundRecords/2 {
			if err := s.send(ctx, entries[i].End); err != nil {
				return err
			}
		}
	}
	return s.send(ctx, reader.Position())
}

// send finishes the round, which holds the log up to a position.
func (s *session) send(ctx context.Context, upTo spool.Position) error {
	if err := s.letters.Sync(ctx); err != nil {
		return err
	}
	s.lettered = max(s.lettered, upTo)
	if len(s.records) > 0 {
		s.inDoubt = true
		if err := s.producer.Send(ctx, s.records); err != nil {
			return err
		}
		if err := s.moveTails(); err != nil {
			return err
		}
	}
	s.Published.Add(float64(s.samples))
	s.lastSent = time.Now()
	s.marks.advance(mark{upTo, s.lastSent, maps.Clone(s.tails)}, s.Grace)
	clear(s.records)
	s.records, s.size, s.samples = s.records[:0], 0, 0
	return nil
}

func (s *session) moveTails() error {
	last := map[int32]*kgo.Record{}
	for _, r := range s.records {
		floor := int64(-1)
		if previous := last[r.Partition]; previous != nil {
			floor = previous.Offset
		} else if tail, sent := s.tails[r.Partition]; sent {
			floor = tail.Offset
		}
		if r.Offset <= floor {
			return errLostTail
		}
		last[r.Partition] = r
	}
	for partition, r := range last {
		s.tails[partition] = record.PlaceOf(&s.partitions[partition], r)
	}
	return nil
}

// tidy saves the checkpoint, and releases what Kafka has been seen to keep for the whole grace period.
func (s *session) tidy(ctx context.Context) error {
	if time.Since(s.lastSaved) < checkpointEvery {
		return nil
	}
	s.lastSaved = time.Now()
	err := s.Log.Checkpoint()
	idle := time.Since(s.lastSent) >= checkpointEvery
	if unchecked := time.Since(s.lastChecked); unchecked >= verifyWhenBusy || idle && unchecked >= verifyWhenIdle {
		if held, err := s.holds(ctx, s.marks.head()); err != nil {
			return err
		} else if !held {
			return errLostTail
		}
		s.lastChecked = time.Now()
		err = errors.Join(err, s.Log.Release(s.marks.expire(s.Grace)))
	}
	// Publishing is what frees a full disk, so it goes on regardless.
	s.Health.Report("checkpoint of "+s.Log.Topic(), err)
	return nil
}
