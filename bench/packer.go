package bench

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
)

// Packer puts a spool's blocks into batches as the publisher does, with no Kafka.
type Packer struct {
	*kafka.Packer
	headers record.HeaderBuffer
}

// NewPacker returns a packer for a topic of Config.
func NewPacker() (*Packer, error) {
	const partitions = 4
	packer, err := kafka.NewPacker("zstd", partitions, kafka.DefaultBatchLimit)
	return &Packer{Packer: packer}, err
}

// Add puts a block in a round, and returns its count of samples.
func (p *Packer) Add(round *kafka.Round, entry *spool.Entry) int {
	stamp := record.Stamp{Source: "0123456789abcdef0123456789abcdef", Numbers: entry.Numbers}
	r := &kgo.Record{Partition: entry.Partition, Key: entry.Key, Value: entry.Value, Headers: p.headers.Of(stamp, record.ContentTypeOf(entry.Kind))}
	if round.Add(r); record.Incompressible(entry.Kind, entry.Value) {
		round.NoteIncompressible(r)
	}
	return int(entry.Numbers.Len())
}
