package kafka

import (
	"math"
	"runtime"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

// Packer is the part of a producer that does no I/O: it makes rounds, and seals them in order.
type Packer struct {
	batchSize int
	compress  codec
	id        int64
	epoch     int16
	sequences []int32 // by partition
}

// NewPacker returns a packer for a topic with that many partitions and that max.message.bytes.
func NewPacker(compression string, partitions, batchLimit int) (*Packer, error) {
	const smallestBatch = 512
	compress, err := newCodec(compression)
	return &Packer{batchSize: max(batchLimit, smallestBatch), compress: compress, sequences: make([]int32, partitions)}, err
}

// Fits reports whether the topic would take the record.
func (p *Packer) Fits(record *kgo.Record) bool { return p.Spare(record) >= 0 }

// Spare is how many more bytes the record could have. It is negative for one that does not fit.
func (p *Packer) Spare(record *kgo.Record) int {
	return p.batchSize - batchHeaderSize - Size(record) - batchOverhead
}

// NewRound returns an empty round.
func (p *Packer) NewRound() *Round {
	return &Round{limit: p.batchSize, open: make([]*batch, len(p.sequences))}
}

// Seal numbers and compresses a round's batches, on several cores if they are large.
func (p *Packer) Seal(round *Round) {
	const worthACore = 256 << 10
	var sealing errgroup.Group
	sealing.SetLimit(runtime.GOMAXPROCS(0))
	for _, b := range round.batches {
		header := kmsg.RecordBatch{ProducerID: p.id, ProducerEpoch: p.epoch, FirstSequence: p.sequences[b.partition]}
		p.sequences[b.partition] = (header.FirstSequence + b.records) & math.MaxInt32
		if p.compress == nil || !b.worthCompressing() || round.size < worthACore {
			b.seal(p.compress, header)
			continue
		}
		sealing.Go(func() error {
			b.seal(p.compress, header)
			return nil
		})
	}
	_ = sealing.Wait() // none fails
}
