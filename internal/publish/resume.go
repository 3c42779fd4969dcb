package publish

import (
	"context"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
)

// Learning what arrived only spares Kafka repeats, so it gets a fixed time, and the rest is sent again.
const learningTime = 3 * time.Second

// rewind goes back to the newest mark that Kafka still bears out, or else to the oldest entry kept.
func (s *session) rewind(ctx context.Context) error {
	list := s.marks.all()
	kept := len(list)
	for ; kept > 0; kept-- {
		if held, err := list[kept-1].holds(ctx, s.Cluster, s.partitions); err != nil {
			return err
		} else if held {
			break
		}
	}
	if kept == len(list) {
		return nil
	}
	if list = list[:kept]; kept == 0 {
		list = []mark{{}}
	}
	head := &list[len(list)-1]
	wanted := head.Position
	head.Position, head.Time = s.Log.Rewind(wanted), time.Now()
	s.marks.set(list)
	s.inDoubt = true
	s.Rewinds.Add(1)
	slog.Warn("Kafka has lost records that it had confirmed; sending again what the spool keeps",
		"topic", s.Log.Topic(), "bytes", s.Log.Unconfirmed(), "complete", kept > 0 && head.Position == wanted)
	return nil
}

// arrivals is what one partition has beyond the confirmed position.
type arrivals struct {
	numbers sequence.Set
	last    record.Place
}

func (s *session) learnArrivals(ctx context.Context, byPartition []arrivals) error {
	deadline := time.Now().Add(learningTime)
	for i := range s.partitions {
		partition, arrived := &s.partitions[i], &byPartition[i]
		arrived.numbers = sequence.Set{}
		from := partition.Start
		if tail, sent := s.tails[partition.Index]; sent {
			from = max(from, tail.Offset+1)
		}
		_, err := s.Cluster.Scan(ctx, partition, from, func(r *kgo.Record) error {
			if time.Now().After(deadline) {
				return kafka.ErrStop
			}
			if stamp, err := record.ReadStamp(r); err == nil {
				arrived.numbers.Add(stamp.Source, stamp.Numbers)
				arrived.last = record.PlaceOf(partition, r)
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
