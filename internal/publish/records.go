package publish

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/record"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/topology"
)

// add puts an entry's records in the round.
func (s *session) add(entry *spool.Entry) error {
	stamp, partition, err := s.place(entry)
	if err != nil {
		return err
	}
	if arrived := &s.arrived[partition]; arrived.numbers != nil && stamp.Numbers.Len() > 0 && arrived.numbers.Contains(stamp.Source, stamp.Numbers) {
		if tail, sent := s.tails[partition]; !sent || tail.Offset < arrived.last.Offset {
			s.tails[partition] = arrived.last
		}
		s.samples += stamp.Numbers.Len()
		return nil
	}
	switch entry.Kind {
	case spool.Block:
		return s.addBlock(entry, entry.Value, stamp, partition)
	case spool.Record:
		return s.addRecord(entry, stamp, partition)
	case spool.StateUpdate, spool.StateDelete, spool.StateRefresh:
		if s.Merger == nil {
			return fmt.Errorf("the spool has state updates for it: declare it as a %s topic until they are published", topology.State)
		}
		records, letter := s.Merger.Merge(entry, stamp, partition, s.producer.Fits)
		if letter != nil {
			s.refuse(entry, letter)
		}
		for _, r := range records {
			s.queue(r, partition, stamp)
		}
		return nil
	default:
		return fmt.Errorf("the spool has an entry of the unknown kind %d: run a newer ingestd", entry.Kind)
	}
}

// place returns an entry's stamp and partition. One that is folded gets a source of its own, so that its numbers collide with no others.
func (s *session) place(entry *spool.Entry) (stamp record.Stamp, partition int32, err error) {
	if s.sourceText == "" || s.source != entry.Source {
		s.source, s.sourceText = entry.Source, entry.Source.String()
	}
	stamp = record.Stamp{Source: s.sourceText, Numbers: entry.Numbers}
	partition = int32(uint32(entry.Partition) % uint32(s.routing.Partitions))
	if int(partition) >= len(s.partitions) {
		return stamp, 0, fmt.Errorf("the topic has %d partitions and had %d: give it that many again, or samples would be stored twice",
			len(s.partitions), s.routing.Partitions)
	}
	if partition != entry.Partition {
		if stamp.Source = fmt.Sprintf("%s.%d", s.sourceText, entry.Partition); !s.routing.Folded {
			s.routing.Folded = true
			s.marks.route(s.routing)
			err = s.Log.Checkpoint()
		}
	}
	return stamp, partition, err
}

func (s *session) refuse(entry *spool.Entry, letter *deadletter.Letter) {
	if entry.End > s.lettered {
		s.letters.Add(letter)
	}
}

func (s *session) queue(r *kgo.Record, partition int32, stamp record.Stamp) {
	r.Partition = partition
	s.records, s.size, s.samples = append(s.records, r), s.size+kafka.Size(r), s.samples+stamp.Numbers.Len()
}

// addBlock halves a block until its parts fit the topic's limit.
func (s *session) addBlock(entry *spool.Entry, value []byte, stamp record.Stamp, partition int32) error {
	key := entry.Key
	r := &kgo.Record{Key: key, Value: value, Headers: stamp.Headers(record.Arrow)}
	if s.producer.Fits(r) {
		s.queue(r, partition, stamp)
		return nil
	}
	b, err := block.FromArrow("", string(key), value)
	if err != nil {
		return fmt.Errorf("split a block from the spool: %w", err)
	}
	if b.Rows == 1 {
		s.refuse(entry, &deadletter.Letter{
			Topic: s.Log.Topic(), Key: string(key), Value: value,
			Refusal: *deadletter.Refuse(deadletter.TooLarge,
				"one sample takes %d bytes, more than the topic's max.message.bytes allows", len(value)),
			Origin: record.Origin{Feed: "spool", Arrival: time.Now().UnixNano()},
		})
		return nil
	}
	for _, half := range []*block.Block{b.Slice(0, b.Rows/2), b.Slice(b.Rows/2, b.Rows)} {
		stamp.Numbers.To = stamp.Numbers.From + uint64(half.Rows)
		if value, err = half.AppendArrow(nil); err == nil {
			err = s.addBlock(entry, value, stamp, partition)
		}
		if err != nil {
			return err
		}
		stamp.Numbers.From = stamp.Numbers.To
	}
	return nil
}

func (s *session) addRecord(entry *spool.Entry, stamp record.Stamp, partition int32) error {
	var headers map[string]string
	if err := json.Unmarshal(entry.Meta, &headers); err != nil {
		return fmt.Errorf("the headers of an entry in the spool: %w", err)
	}
	r := &kgo.Record{Value: entry.Value, Headers: stamp.Headers("application/octet-stream")}
	if len(entry.Key) > 0 {
		r.Key = entry.Key
	}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: name, Value: []byte(headers[name])})
	}
	if !s.producer.Fits(r) {
		return fmt.Errorf("a record of %d bytes does not fit: set the topic's max.message.bytes to %d", kafka.Size(r), kafka.DefaultBatchLimit)
	}
	s.queue(r, partition, stamp)
	return nil
}
