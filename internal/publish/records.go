package publish

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
)

// add puts an entry's records in the round.
func (g *gatherer) add(ctx context.Context, entry *spool.Entry) error {
	stamp, partition, err := g.place(entry)
	if err != nil {
		return err
	} else if g.partitions[partition].Away != nil && entry.Kind != spool.Receipt {
		g.ahead = true
		return nil
	}
	stamp.Proof = g.proverOf(stamp.Source).Prove(partition, stamp.Numbers)
	if arrived := &g.arrived[partition]; arrived.has(stamp) {
		g.round.found[partition] = arrived.last
		g.round.samples += stamp.Numbers.Len()
		return nil
	}
	switch entry.Kind {
	case spool.Block, spool.Counts:
		g.entryStart = entry.Start()
		return g.addBlock(ctx, *entry, stamp, partition)
	case spool.Receipt:
		return nil
	case spool.Record:
		return g.addRecord(entry, stamp, partition)
	case spool.StateUpdate, spool.StateDelete, spool.StateRefresh:
		return g.addState(ctx, entry, stamp, partition)
	default:
		return fmt.Errorf("the spool has an entry of the unknown kind %d: run a newer ingestd", entry.Kind)
	}
}

func (g *gatherer) addState(ctx context.Context, entry *spool.Entry, stamp record.Stamp, partition int32) error {
	if g.away != nil { // the state of the keys is known only from all partitions
		return g.away
	} else if !g.merging {
		g.round.memory.Release() // the merger may wait for a store that hangs
		if err := g.Merger.Begin(ctx); err != nil {
			return err
		} else if err := g.awaitMemory(ctx, g.Log.Confirmed()); err != nil {
			return err
		}
		g.merging = true
	}
	r, letter, err := g.Merger.Merge(entry, stamp, partition, g.producer.Fits)
	if err != nil {
		return err
	} else if letter != nil {
		g.refuse(entry, letter)
	}
	if r == nil {
		g.round.samples += stamp.Numbers.Len() // Kafka has it already
		return nil
	}
	g.queue(r, partition, stamp)
	g.round.lastStamps[partition], _ = record.ReadStamp(r) // a record that is published again keeps its own stamp
	return nil
}

// place returns an entry's stamp and partition. One that is remapped gets a source of its own, so that its numbers collide with no others.
func (g *gatherer) place(entry *spool.Entry) (stamp record.Stamp, partition int32, err error) {
	if g.sourceText == "" || g.source != entry.Source {
		g.source, g.sourceText = entry.Source, entry.Source.String()
	}
	stamp = record.Stamp{Source: g.sourceText, Numbers: entry.Numbers}
	partition = int32(uint32(entry.Partition) % uint32(g.routing.Partitions))
	if int(partition) >= len(g.partitions) {
		return stamp, 0, fmt.Errorf("the topic has %d partitions and had %d: give it that many again, or samples would be stored twice",
			len(g.partitions), g.routing.Partitions)
	}
	if partition != entry.Partition {
		stamp.Source = fmt.Sprintf("%s.%d", g.sourceText, entry.Partition)
		if !g.routing.Remapped {
			g.routing.Remapped = true
			g.points.setRouting(g.routing)
			err = g.Log.Checkpoint()
		}
	}
	return stamp, partition, err
}

// proverOf returns nil for a source whose records have no proofs.
func (s *session) proverOf(source string) *record.Prover {
	return s.provers.Of(s.Log, source)
}

func (g *gatherer) refuse(entry *spool.Entry, letter *deadletter.Letter) {
	if entry.End > g.lettersUpTo {
		g.letters.Add(letter)
	}
}

func (g *gatherer) queue(r *kgo.Record, partition int32, stamp record.Stamp) {
	r.Partition = partition
	g.round.Add(r)
	g.round.lastStamps[partition] = stamp
	g.round.samples += stamp.Numbers.Len()
}

// addBlock halves a block until its parts fit the topic's limit, or are single samples.
func (g *gatherer) addBlock(ctx context.Context, entry spool.Entry, stamp record.Stamp, partition int32) error {
	key, value, r := entry.Key, entry.Value, &g.record
	r.Key, r.Value, r.Headers = key, value, g.headers.Of(stamp, record.ContentTypeOf(entry.Kind))
	if replaces := len(entry.Meta) > 0; replaces {
		record.DeclareSecondVersion(r)
	}
	if g.producer.Fits(r) {
		if g.queue(r, partition, stamp); record.Incompressible(entry.Kind, value) {
			g.round.NoteIncompressible(r)
		}
		return nil
	}
	if partSize := g.partSize(r); partSize > 0 && stamp.Numbers.Len() == 1 && entry.Kind == spool.Block {
		return g.addParts(ctx, &entry, stamp, partition, partSize)
	}
	b, err := record.DecodeEntry(&entry)
	if err != nil {
		return fmt.Errorf("split a block from the spool: %w", err)
	}
	if b.Rows == 1 {
		if entry.End > g.lettersUpTo {
			g.Book.Alarm() // its number will never reach Kafka
		}
		g.refuse(&entry, &deadletter.Letter{
			Topic: g.Log.Topic(), Key: string(key), Value: value,
			Refusal: *deadletter.Refuse(deadletter.TooLarge,
				"one sample takes %d bytes, more than the topic's max.message.bytes allows", len(value)),
			Origin: record.Origin{Feed: "spool", Arrival: time.Now().UnixNano()},
		})
		return nil
	}
	whole := b.Unpack()
	for _, half := range []*block.Block{whole.Slice(0, b.Rows/2), whole.Slice(b.Rows/2, b.Rows)} {
		stamp.Numbers.To = stamp.Numbers.From + uint64(half.Rows)
		stamp.Proof = g.proverOf(stamp.Source).Prove(partition, stamp.Numbers)
		entry.Kind, entry.Value = record.KindOf(half.Schema), new(record.Encoder).Append(nil, half)
		if err := g.addBlock(ctx, entry, stamp, partition); err != nil {
			return err
		}
		stamp.Numbers.From = stamp.Numbers.To
	}
	return nil
}

func (g *gatherer) addRecord(entry *spool.Entry, stamp record.Stamp, partition int32) error {
	var headers map[string]string
	if err := json.Unmarshal(entry.Meta, &headers); err != nil {
		return fmt.Errorf("the headers of an entry in the spool: %w", err)
	}
	r := &kgo.Record{Value: entry.Value, Headers: stamp.HeadersWith(headers)}
	if len(entry.Key) > 0 {
		r.Key = entry.Key
	}
	if err := g.Sign(g.Log.Topic(), r); err != nil {
		return err
	} else if !g.producer.Fits(r) {
		return fmt.Errorf("a record of %d bytes does not fit: set the topic's max.message.bytes to %d", kafka.Size(r), kafka.DefaultBatchLimit)
	}
	g.queue(r, partition, stamp)
	return nil
}
