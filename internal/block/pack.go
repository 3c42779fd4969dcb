package block

import (
	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/base/pack"
	"github.com/ingestd/ingestd/internal/topology"
)

// Pack appends all that a series says.
func (s *Series) Pack(w *pack.Writer) {
	w.Texts(s.Key, s.Shot, s.Unit, s.Timing, s.Feed, s.Version)
	w.Int(len(s.Labels))
	w.Texts(s.Labels...)
	w.Bool(s.ShotInferred)
	w.Floats(s.Slope, s.Intercept, s.Rate)
	w.Ints(s.Trigger)
	if w.Bool(s.Burst != nil); s.Burst != nil {
		b := s.Burst
		w.Ints(b.Arrival, b.TriggerArrival, b.Anchor, b.AfterAnnounced, b.Resumes, b.Offset)
		w.Texts(b.After)
		w.Bool(b.AfterStart)
	}
}

// UnpackSeries undoes Series.Pack.
func UnpackSeries(r *pack.Reader) Series {
	s := Series{Key: r.Text(), Shot: r.Text(), Unit: r.Text(), Timing: r.Text(), Feed: r.Text(), Version: r.Text()}
	for range r.Int() {
		s.Labels = append(s.Labels, r.Text())
	}
	s.ShotInferred, s.Slope, s.Intercept, s.Rate, s.Trigger = r.Bool(), r.Float(), r.Float(), r.Float(), r.Int64()
	if r.Bool() {
		s.Burst = &Burst{
			Arrival: r.Int64(), TriggerArrival: r.Int64(), Anchor: r.Int64(), AfterAnnounced: r.Int64(), Resumes: r.Int64(), Offset: r.Int64(),
			After: r.Text(), AfterStart: r.Bool(),
		}
	}
	return s
}

// PackSamples appends a block's times and columns, as they are in memory.
func (b *Block) PackSamples(w *pack.Writer) {
	w.Ints(int64(b.Rows), b.StartNS)
	w.Floats(b.RateHz)
	w.Bytes(Bytes(b.Times))
	for i := range b.Columns {
		c := &b.Columns[i]
		w.Bytes(c.Values())
		w.Bytes(Bytes(c.Offsets))
		w.Int(len(c.Nulls))
		for _, null := range c.Nulls {
			w.Bool(null)
		}
	}
}

// UnpackSamples undoes PackSamples, for a block of that schema and of no series. It shares no memory with the reader.
func UnpackSamples(r *pack.Reader, schema *topology.Schema) *Block {
	b := New(schema, Series{})
	b.Rows, b.StartNS, b.RateHz, b.Times = r.Int(), r.Int64(), r.Float(), View[int64](aligned(r.Bytes()))
	for i := range b.Columns {
		c := &b.Columns[i]
		c.Data, c.Offsets = aligned(r.Bytes()), View[int32](aligned(r.Bytes()))
		for row := len(c.Offsets) - 1; row >= 0; row-- {
			c.Offsets[row] -= c.Offsets[0]
		}
		for range r.Int() {
			c.Nulls = append(c.Nulls, r.Bool())
		}
	}
	return b
}

func aligned(data []byte) []byte {
	memory.Expect(len(data))
	words := Bytes(make([]int64, (len(data)+7)/8))
	return words[:copy(words, data)]
}
