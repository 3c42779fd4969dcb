package publish

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
)

// Learning what arrived only spares Kafka repeats, so it gets a fixed time, and the rest is sent again.
const learningTime = 3 * time.Second

// rewind checks that Kafka still has what it confirmed. If not, it raises the ledger's alarm, and goes
// back to the newest resume point that holds, or else to the oldest entry kept. The caller holds p.rewinding.
func (p *Publisher) rewind(ctx context.Context, partitions []kafka.Partition) error {
	list := p.points.all()
	holding := len(list)
	for ; holding > 0; holding-- {
		if held, err := list[holding-1].heldBy(ctx, p.Cluster, partitions); err != nil {
			return err
		} else if held {
			break
		}
	}
	if holding == len(list) {
		return nil
	}
	survivors, err := lastPlaces(ctx, p.Cluster, partitions)
	if err != nil {
		return err
	}
	p.raiseAlarm()
	list = list[:holding]
	if holding == 0 {
		list = []resumePoint{{}}
	}
	newest := &list[len(list)-1]
	wanted := newest.Position
	newest.Position, newest.Time, newest.Survivors = p.Log.Rewind(wanted), time.Now(), survivors
	p.points.set(list)
	p.inDoubt.Store(true)
	p.Rewinds.Add(1)
	slog.Warn("Kafka has lost records that it had confirmed; sending again what the spool keeps",
		"topic", p.Log.Topic(), "bytes", p.Log.Unconfirmed(), "complete", holding > 0 && newest.Position == wanted)
	return nil
}

// raiseAlarm saves the alarm at once, since the next checkpoint no longer shows its cause.
func (p *Publisher) raiseAlarm() {
	p.Book.Alarm()
	if err := p.Book.Save(); err != nil { // publishing is what frees a full disk, so it goes on
		slog.Warn("the ledger could not be saved", "topic", p.Log.Topic(), "error", err)
	}
}

// lastPlaces returns the place of each partition's last record.
func lastPlaces(ctx context.Context, cluster *kafka.Cluster, partitions []kafka.Partition) (map[int32]record.Place, error) {
	places := map[int32]record.Place{}
	for i := range partitions {
		partition := &partitions[i]
		if partition.Start == partition.End {
			continue
		}
		last, err := cluster.First(ctx, partition, partition.End-1)
		if err != nil {
			return nil, err
		} else if last != nil {
			places[partition.Index] = record.PlaceOf(partition, last)
		}
	}
	return places, nil
}

// verifyReleased looks for a loss while the log keeps nothing, and so no session does.
// It asks Kafka only if the ledger has samples that depend on it.
func (p *Publisher) verifyReleased(ctx context.Context) error {
	if p.Book.Empty() {
		return nil
	}
	if err := p.rewinding.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.rewinding.Release(1)
	if p.Log.Kept() {
		return errSessionDue
	}
	partitions, err := p.Cluster.Partitions(ctx, p.Log.Topic())
	if err != nil && !errors.Is(err, kafka.ErrNoTopic) { // a topic that is gone has lost all of its records
		return err
	}
	if err := p.rewind(ctx, partitions); err != nil {
		return err
	}
	p.Health.Report("checkpoint of "+p.Log.Topic(), p.Log.Checkpoint())
	return nil
}

// arrivals is what one partition has beyond the confirmed position.
type arrivals struct {
	// proven has the numbers of the records whose proofs are this daemon's, and numbers has those of all.
	numbers, proven sequence.Set
	last            record.Place
}

func (a *arrivals) has(stamp record.Stamp) bool {
	if a.numbers == nil || stamp.Numbers.Len() == 0 {
		return false
	} else if stamp.Proof != (record.Proof{}) {
		return a.proven.Contains(stamp.Source, stamp.Numbers)
	}
	return a.numbers.Contains(stamp.Source, stamp.Numbers)
}

// learnArrivals reads what Kafka stored of the rounds whose answers never came.
func (s *session) learnArrivals(ctx context.Context, byPartition []arrivals) error {
	deadline := time.Now().Add(learningTime)
	ownSources, starts := map[string]bool{}, map[int32]int64{}
	maps.Copy(starts, s.learnFrom)
	defer func() { s.learnFrom = starts }()
	for _, entry := range s.Book.Entries() {
		ownSources[entry.Source] = entry.To != 0
	}
	for i := range s.partitions {
		partition, arrived := &s.partitions[i], &byPartition[i]
		arrived.numbers, arrived.proven = sequence.Set{}, sequence.Set{}
		from := partition.Start
		if last, sent := s.lastRecords[partition.Index]; sent {
			from = max(from, last.Offset+1)
		}
		// Once some of what had arrived is confirmed, the last record is the last of all of it.
		if earlier, learned := s.learnFrom[partition.Index]; learned {
			from = max(partition.Start, min(from, earlier))
		}
		if s.wentAhead.Load() && partition.Away == nil {
			starts[partition.Index] = from
		}
		_, err := s.Cluster.Scan(ctx, partition, from, func(r *kgo.Record) error {
			if time.Now().After(deadline) && !s.wentAhead.Load() {
				return kafka.ErrStop
			}
			if stamp, err := record.ReadStamp(r); err == nil && !record.IsPart(r) { // a sample in parts is sent again in any case
				arrived.numbers.Add(stamp.Source, stamp.Numbers)
				if stamp.Proof == s.proverOf(stamp.Source).Prove(partition.Index, stamp.Numbers) {
					arrived.proven.Add(stamp.Source, stamp.Numbers)
				}
				arrived.last = record.PlaceOf(partition, r)
				if ownSources[stamp.Source] {
					s.Book.Published(partition.Index, partition.TopicID(), r.Offset, r.Offset+1)
				}
			}
			return nil
		})
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			slog.Debug("could not learn what arrived, so it is sent again", "topic", partition.Topic, "error", err)
		}
	}
	return nil
}
