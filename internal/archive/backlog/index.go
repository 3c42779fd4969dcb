package backlog

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/kafka/record"
)

const (
	// A stretch ends at either size. The records after a partition's last whole stretch are always fetched.
	stretchBytes, stretchRecords = 1 << 20, 2048
	// An index that has this many stretches, or this many keys in all of them, grows no further until some are tiered.
	mostStretches, mostKeys = 4096, 100_000
	// An index that no scan has used for this long is dropped, since its records are tiered in time.
	keptUnused = time.Hour
)

// Index remembers where the samples of one partition's backlog lie, so that a read need not fetch those that it does not want.
// The scans that use it fill it. It is only a cache, and is safe for concurrent use.
type Index struct {
	stretches atomic.Pointer[[]stretch] // in the order of their offsets, and never changed once they are here

	mu     sync.Mutex
	hold   *memory.Hold
	expiry *time.Timer
}

// NewIndex returns an empty index, which takes only memory that a budget has to spare.
func NewIndex(budget *memory.Budget) *Index { return &Index{hold: budget.Lasting(memory.Index)} }

// replace keeps what a scan has summed up, unless another scan was quicker.
func (x *Index) replace(before *[]stretch, summed *summer) {
	const stretchMemory, keyMemory = 512, 48
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.stretches.Load() != before || !x.hold.Borrow(int64(stretchMemory*len(summed.stretches)+keyMemory*summed.allKeys)) {
		return
	}
	if x.stretches.Store(new(summed.stretches)); x.expiry != nil {
		x.expiry.Reset(keptUnused)
	} else if len(summed.stretches) > 0 {
		x.expiry = time.AfterFunc(keptUnused, x.drop)
	}
}

func (x *Index) drop() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.stretches.Store(nil)
	x.hold.Release()
}

// stretch sums up consecutive records of measurements, among which no number is missing.
type stretch struct {
	from int64
	last record.Place
	// numbers has one range for each source.
	numbers sequence.Set
	proofs  record.Proofs
	// extent lists every key.
	extent   block.Extent
	lastTime int64
}

// ScanNeeded is Scan, but passes over the stretches of an index whose extents are not needed.
func (c *Cursor) ScanNeeded(ctx context.Context, index *Index, needed func(*block.Extent) bool, visitor Visitor) error {
	defer c.endScan()
	before := index.stretches.Load()
	known, err := c.stillHeld(ctx, before)
	if err != nil {
		return err
	}
	indexedEnd := c.Next
	for i := range known {
		s := &known[i]
		if indexedEnd = s.last.Offset + 1; s.from < c.Next || needed(&s.extent) {
			continue
		}
		if err := c.scanTo(ctx, s.from, &visitor, nil); err != nil {
			return err
		}
		c.passOver(s)
	}
	if err := c.scanTo(ctx, indexedEnd, &visitor, nil); err != nil {
		return err
	}
	summing := newSummer(known, c.decoder.KeyName)
	summing.inSample = c.inSample()
	if err := c.scanTo(ctx, c.partition.End, &visitor, func(r *kgo.Record, at record.Place) { summing.add(r, at, c.inSample()) }); err != nil {
		return err
	}
	index.replace(before, summing)
	return nil
}

// stillHeld returns the stretches that lie ahead of the cursor, or none if the partition is no longer the log that they came from.
func (c *Cursor) stillHeld(ctx context.Context, all *[]stretch) ([]stretch, error) {
	if all == nil {
		return nil, nil
	}
	ahead := slices.DeleteFunc(slices.Clone(*all), func(s stretch) bool { return s.last.Offset < c.Next || s.last.Offset >= c.partition.End })
	if len(ahead) == 0 {
		return nil, nil
	}
	held, err := ahead[len(ahead)-1].last.Holds(ctx, c.cluster, c.partition)
	if !held {
		return nil, err
	}
	return ahead, nil
}

// passOver moves the cursor past a stretch, unless numbers are missing before that or some of its own have been seen.
// Its records then tell where the gap ends, and which of them are repeats.
func (c *Cursor) passOver(s *stretch) {
	for source, numbers := range s.numbers {
		if c.openGap || numbers[0].From != c.Seen.Next(source) {
			return
		}
	}
	for source, strands := range s.proofs {
		for _, strand := range strands.List {
			c.Proofs.Join(source, strand, strands.Records)
		}
	}
	c.Seen.Include(s.numbers)
	c.Next, c.Last, c.LastTime = s.last.Offset+1, new(s.last), new(s.lastTime)
}

// summer adds stretches for the records of a scan.
type summer struct {
	stretches []stretch
	allKeys   int
	decoder   block.Decoder

	open          stretch
	keys          map[string]bool
	size, records int
	// inSample is set among the parts of a sample, where no stretch can begin or end.
	inSample bool
}

func newSummer(known []stretch, keyName string) *summer {
	s := &summer{stretches: known, decoder: block.Decoder{KeyName: keyName}}
	for i := range known {
		s.allKeys += len(known[i].extent.Keys.List)
	}
	return s
}

func (s *summer) begin(offset int64) {
	s.open, s.keys, s.size, s.records = stretch{from: offset, numbers: sequence.Set{}, proofs: record.Proofs{}}, map[string]bool{}, 0, 0
}

// add takes the whole record that ends at a place, or nil for a part that completes none.
func (s *summer) add(r *kgo.Record, place record.Place, inSample bool) {
	wasInSample := s.inSample
	if s.inSample = inSample; len(s.stretches) >= mostStretches || s.allKeys >= mostKeys || s.records == 0 && wasInSample {
		return
	} else if s.records == 0 {
		s.begin(place.Offset)
	}
	if r == nil {
		if s.records++; !inSample { // the part was passed over, and another scan may need it
			s.records = 0
		}
		return
	}
	stamp, stampErr := record.ReadStamp(r)
	samples, err := record.Decode(r, &s.decoder, &stamp)
	_, known := s.open.numbers[stamp.Source]
	jumps := known && s.open.numbers.Next(stamp.Source) != stamp.Numbers.From
	if stampErr != nil || err != nil || samples.Block == nil || stamp.Skipped > 0 || jumps && wasInSample {
		s.records = 0 // no stretch has this record, nor the few before it
		return
	} else if jumps {
		s.begin(place.Offset)
	}
	s.open.numbers.Add(stamp.Source, stamp.Numbers)
	s.open.proofs.Add(stamp)
	s.open.extent.AddBlock(samples.Block)
	_, s.open.lastTime = samples.Span()
	s.open.last, s.keys[samples.Key], s.size, s.records = place, true, s.size+len(r.Value), s.records+1
	if !inSample && (s.size >= stretchBytes || s.records >= stretchRecords) {
		s.open.extent.Keys = block.Names{List: slices.Collect(maps.Keys(s.keys))}
		s.stretches, s.allKeys, s.records = append(s.stretches, s.open), s.allKeys+len(s.keys), 0
	}
}
