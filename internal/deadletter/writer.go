package deadletter

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/ingestd/ingestd/internal/base/metrics"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/topology"
)

const (
	// A bag writes its letters once they take this much.
	largestBag = 512 << 10
	logSpacing = time.Minute
)

// Writer puts dead letters in the spool. It is safe for concurrent use.
type Writer struct {
	Spool   *spool.Spool
	Metrics *metrics.Metrics

	mu     sync.Mutex
	logged map[kind]time.Time
}

type kind struct {
	topic, feed string
	reason      Reason
}

// Write stores letters and waits until they are durable.
func (w *Writer) Write(ctx context.Context, letters ...*Letter) error {
	bag := w.NewBag()
	for _, letter := range letters {
		bag.Add(letter)
	}
	return bag.Sync(ctx)
}

// Bag gathers the letters of one sender. It never makes the sender wait for room:
// letters that find none are counted as lost, so that bad input cannot hold up good.
type Bag struct {
	// Insist lets the letters past the spool's limit, for a caller that would otherwise lose the only copy of their input.
	Insist bool
	// Hold keeps every letter in the bag, for a replay, which takes them with Take and writes them itself.
	Hold    bool
	writer  *Writer
	queues  map[string]*queued
	written map[*spool.Log]spool.Position
	// shared has, by topic, the letters that more inputs may still join.
	shared map[string][]*Letter
	size   int
	wrote  bool
	// lossCause is why letters could not be written although the bag insists.
	lossCause error
}

type queued struct {
	batch  spool.Batch
	counts map[kind]int
}

// NewBag returns an empty bag.
func (w *Writer) NewBag() *Bag {
	return &Bag{writer: w, queues: map[string]*queued{}, shared: map[string][]*Letter{}, written: map[*spool.Log]spool.Position{}}
}

// Add copies a letter into the bag.
func (b *Bag) Add(letter *Letter) {
	b.queue(letter)
	b.flushIfLarge()
}

func (b *Bag) flushIfLarge() {
	if b.size >= largestBag && !b.Hold {
		b.Flush()
	}
}

func (b *Bag) queue(letter *Letter) {
	p := b.queues[letter.Topic]
	if p == nil {
		log := b.writer.Spool.Log(topology.DeadLetterName(letter.Topic))
		p = &queued{spool.Batch{Log: log}, map[kind]int{}}
		b.queues[letter.Topic] = p
	}
	if letter.Part <= 1 {
		k := kind{cmp.Or(letter.Topic, "unrouted"), letter.Feed, letter.Reason}
		if p.counts[k] == 0 {
			b.writer.log(k, letter.Detail)
		}
		p.counts[k] += letter.Inputs()
	}
	part := *letter
	if len(part.Key) > topology.MaxTextBytes {
		part.Key = part.Key[:topology.MaxTextBytes]
	}
	if len(part.Value) > record.MaxValueSize {
		part.Part = max(part.Part, 1)
	}
	for rest := letter.Value; ; part.Part++ {
		size := min(len(rest), record.MaxValueSize)
		meta, _ := json.Marshal(part.headers()) // strings always marshal
		before := p.batch.Size()
		// Key, headers and value are all bounded above, so the entry always fits.
		_ = p.batch.Add(&spool.Draft{
			Kind: spool.Record, Samples: 1, Key: part.Key, Meta: meta, Value: rest[:size],
			Describe: func(extent *block.Extent) { describe(extent, part.Arrival) },
		})
		if b.size += p.batch.Size() - before; p.batch.Size() >= largestBag && !b.Hold { // an input can have many parts
			b.write(p)
		}
		rest = rest[size:]
		if len(rest) == 0 {
			return
		}
	}
}

// Take returns the letters of a bag that holds them, as entries for their logs, and counts them as written.
func (b *Bag) Take() (batches []*spool.Batch) {
	b.endSharing()
	for _, p := range b.queues {
		batches = append(batches, &p.batch)
		for k, count := range p.counts {
			b.writer.Metrics.DeadLetters.WithLabelValues(k.topic, string(k.reason)).Add(float64(count))
		}
	}
	clear(b.queues)
	b.size = 0
	return batches
}

// Size is the bytes of the letters that wait in the bag.
func (b *Bag) Size() int { return b.size }

// Wrote reports whether any letter has left the bag for the spool.
func (b *Bag) Wrote() bool { return b.wrote }

// Flush writes the letters to the spool.
func (b *Bag) Flush() {
	b.endSharing()
	for _, p := range b.queues {
		b.write(p)
	}
	clear(b.queues)
}

func (b *Bag) write(p *queued) {
	if p.batch.Size() == 0 {
		return
	}
	b.wrote, b.size = true, b.size-p.batch.Size()
	err := b.writer.Spool.Append(&p.batch)
	if err != nil && b.Insist {
		err = b.writer.Spool.Overdraw(&p.batch)
		b.lossCause = cmp.Or(err, b.lossCause)
	}
	for k, count := range p.counts {
		b.writer.Metrics.DeadLetters.WithLabelValues(k.topic, string(k.reason)).Add(float64(count))
		if err != nil {
			b.writer.Metrics.Lost.WithLabelValues(k.feed, "dead_letter_no_room").Add(float64(count))
			b.writer.log(kind{k.topic, k.feed, "lost"}, "dead letters could not be kept: "+err.Error())
		}
	}
	if err == nil {
		b.written[p.batch.Log] = p.batch.Log.Written()
	}
	p.batch.Reset()
	clear(p.counts)
}

// Sync flushes the bag and waits until what it wrote is durable.
func (b *Bag) Sync(ctx context.Context) error {
	b.Flush()
	errs := []error{b.lossCause}
	for log, position := range b.written {
		errs = append(errs, log.WaitSynced(ctx, position))
	}
	clear(b.written)
	return errors.Join(errs...)
}

// log mentions each kind of letter now and then, so that a flood does not become one of log lines.
func (w *Writer) log(k kind, detail string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.logged[k]) < logSpacing {
		return
	}
	if w.logged == nil {
		w.logged = map[kind]time.Time{}
	}
	w.logged[k] = time.Now()
	slog.Warn("dead letter", "topic", k.topic, "feed", k.feed, "reason", k.reason, "detail", detail)
}
