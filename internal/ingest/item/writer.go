package item

import (
	"context"
	"sync"
	"time"

	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
)

// Writer stores the readings of one feed. It is safe for concurrent use, and holds its callers up while the spool has no room.
type Writer struct {
	feed   string
	intake *ingest.Intake

	mu     sync.Mutex
	batch  *ingest.Batch
	latest *ingest.Latest
	marks  sharedMarks
	// knowing has the sources that know their series, which lasts as long as that era of the batch.
	knowing []*Source
	era     int
	// prefetched only keeps the loads of Prefetch from being optimised away.
	prefetched int
}

// NewWriter returns a writer, which takes readings once it runs.
func NewWriter(c ingest.FeedContext) *Writer {
	return &Writer{feed: c.Name, intake: c.Intake, marks: sharedMarks{}, batch: c.Intake.NewBatch(record.Origin{Feed: c.Name, Format: record.JSONFormat})}
}

// Run writes what is due for as long as a function runs, which must end with ctx, and then writes the rest.
func (w *Writer) Run(ctx context.Context, source func()) {
	const tick = 10 * time.Millisecond
	w.latest = w.batch.NewLatest()
	var running sync.WaitGroup
	running.Go(source)
	for sleep.For(ctx, tick) {
		w.mu.Lock()
		w.batch.Flush(ctx, time.Now())
		w.latest.Save(ctx)
		w.mu.Unlock()
	}
	running.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.latest.Close(ctx)
}

// Flush has every reading so far written to the spool.
func (w *Writer) Flush(ctx context.Context) error {
	flushed := make(chan struct{})
	go func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.batch.Hasten(ctx)
		close(flushed)
	}()
	select {
	case <-flushed:
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// Refuse makes a dead letter of bytes that are no reading.
func (w *Writer) Refuse(from *Item, input []byte, refusal *deadletter.Refusal) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.batch.Arrive(time.Now())
	w.batch.Origin.Format = ""
	w.batch.Refuse(from.Topic, from.Key, input, refusal)
}

// Store adds a reading that came at some time, and returns why it is a dead letter, or "".
func (w *Writer) Store(ctx context.Context, from *Source, r *Reading, arrival time.Time) (refused string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.batch.Arrive(arrival)
	shared := w.marks.note(from.Item, r.Mark)
	if shared != nil {
		defer w.mendMark(from, shared)
	}
	if r.Content != nil && from.lastIn(w.latest).Note(r.Content) && r.MayRepeat {
		return ""
	}
	if r.Time == 0 {
		r.Time = arrival.UnixNano()
		w.intake.Metrics.Untimed.WithLabelValues(w.feed).Inc()
	}
	w.batch.Refusals = w.batch.Refusals[:0]
	if w.add(from, r, shared.worstOr(r.Mark)); len(w.batch.Refusals) == 0 {
		shared.wrote(r.Time)
	} else {
		if refused = w.batch.Refusals[0].Detail; r.Content != nil {
			from.last.Forget()
		}
	}
	if w.batch.Ripe() {
		w.batch.Flush(ctx, time.Time{})
	}
	return refused
}

// mendMark writes a key's mark alone, if the reading that changed it was a repeat or was older than the key's state.
func (w *Writer) mendMark(from *Source, shared *sharedMark) {
	if worst := shared.worstOr(Mark{}); shared.at != 0 && shared.written != worst {
		w.add(from, &Reading{Time: shared.at + 1}, worst)
		shared.wrote(shared.at + 1)
	}
}

func (w *Writer) seriesOf(from *Source, unit string, mark Mark) (*ingest.Series, *deadletter.Refusal) {
	if w.era != w.batch.Era() {
		for _, each := range w.knowing {
			each.series = nil
		}
		w.knowing, w.era = nil, w.batch.Era()
	}
	if from.series != nil && from.unit == unit && from.mark == mark.Name {
		return from.series, nil
	}
	series, refusal := w.batch.Series(from.identity(unit, mark))
	if refusal != nil {
		return nil, refusal
	} else if from.series == nil {
		w.knowing = append(w.knowing, from)
	}
	from.series, from.unit, from.mark = series, unit, mark.Name
	return series, nil
}

func (w *Writer) add(from *Source, r *Reading, mark Mark) {
	topic, cells := from.Topic, r.Cells
	w.batch.Origin.Format, w.batch.Origin.Target = record.JSONFormat, topic.Name
	series, refusal := w.seriesOf(from, r.Unit, mark)
	if refusal == nil && r.Refusal == nil && from.takesAsItIs(cells) && w.batch.AddRow(series, r.Time, []*block.Column{&cells[0]}, 0) {
		return
	}
	if at := topic.FieldIndex(mark.Column); at >= 0 && topic.Fields[at].Type == topology.String {
		cells = append(cells, Text(mark.Column, mark.Name))
	} else if at >= 0 {
		cells = append(cells, block.Column{Field: topology.Field{Name: mark.Column, Type: topology.Uint8}, Data: []byte{mark.Number}})
	}
	asInput := func() []byte { return rowOf(from.identity(r.Unit, mark), r.Time, cells) }
	if (&block.Table{Rows: 1, Columns: cells}).Large() { // as JSON, it would take several times its size
		asInput, w.batch.Origin.Format = func() []byte { return tableOf(from.identity(r.Unit, mark), r.Time, cells).Arrow() }, ""
	}
	if r.Refusal != nil {
		w.batch.Origin.Format, refusal = "", r.Refusal
	}
	if refusal != nil {
		w.batch.Refuse(topic, from.Key, asInput(), refusal)
		return
	}
	sample := w.batch.Start(series)
	for i := range cells {
		sample.SetCell([]byte(cells[i].Name), &cells[i], 0)
	}
	sample.FinishFrom(r.Time, asInput)
}
