package framefeed_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/health"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/framefeed"
	"github.com/ingestd/ingestd/internal/ingest/ingesttest"
	"github.com/ingestd/ingestd/internal/ingest/socket"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/spool"
)

const (
	countsTopic = "m.diag.counts"
	rigConfig   = `
topics:
  m.diag.counts: {class: measurement, key: coil_id, counts: {type: int32}}
  m.diag.flux: {class: measurement, key: shot_id, counts: {type: int32}}
feeds:
  adc: {type: frames, listen: "tcp://127.0.0.1:1", topic: m.diag.counts, sample: int32le, rate: 1000, %s}
`
	oneChannel = "channels: [{key: a}], "
	counted    = "layout: {rows: 10, header: {size: 4, magic: ca fe, counter: {at: 2, type: uint16be}}}, "
)

// rig is a feed of 1,000 rows a second and one connection to it, for use inside a synctest bubble.
type rig struct {
	t       *testing.T
	intake  *ingest.Intake
	options framefeed.Options
	feed    *framefeed.Feed
	health  health.Board
	stream  socket.Stream
	waited  time.Duration
	heard   []shot.Shot
	shots   *shot.Timeline
	blocks  map[string][]*block.Block
	letters int
}

func newRig(t *testing.T, settings string) *rig {
	c := ingesttest.Config(t, fmt.Sprintf(rigConfig, settings))
	r := &rig{t: t, options: c.Feeds[0].Spec.(*framefeed.Spec).Digitizer, shots: shot.TimelineOf(nil), blocks: map[string][]*block.Block{}}
	r.intake = ingesttest.New(t, c, disk.OS, t.TempDir())
	r.intake.Timeline = func(string) *shot.Timeline { return r.shots }
	r.restart()
	return r
}

// restart replaces the feed by one that knows nothing of it.
func (r *rig) restart() {
	r.hangUp()
	r.feed = framefeed.New("adc", r.options, r.intake)
	r.feed.Health = &r.health
}

// announce sets the moments of a shot that are not zero.
func (r *rig) announce(id string, start, trigger, end time.Time) {
	moment := func(at time.Time) *shot.Moment {
		if at.IsZero() {
			return nil
		}
		return &shot.Moment{At: at.UnixNano(), Announced: time.Now().UnixNano() + int64(len(r.heard))}
	}
	r.heard = append(r.heard, shot.Shot{ID: id, Start: moment(start), Trigger: moment(trigger), End: moment(end)})
	r.shots = shot.TimelineOf(r.heard)
}

func (r *rig) send(data []byte) {
	if r.stream == nil {
		r.stream = r.feed.NewReader()
	}
	for len(data) > 0 {
		n := copy(r.stream.Buffer(), data)
		r.stream.Received(r.t.Context(), n, r.waited)
		data, r.waited = data[n:], 0
	}
}

// wait lets time pass, and keeps the stream's deadlines as its connection would.
func (r *rig) wait(length time.Duration) {
	until := time.Now().Add(length)
	for r.stream != nil && !r.stream.Deadline().IsZero() && r.stream.Deadline().Before(until) {
		time.Sleep(time.Until(r.stream.Deadline()))
		r.stream.Expired(r.t.Context())
	}
	time.Sleep(time.Until(until))
	r.waited += length
}

func (r *rig) hangUp() {
	if r.stream != nil {
		r.stream.Close(r.t.Context())
		r.stream = nil
	}
}

// stored returns a topic's blocks so far, in the order in which they were written.
func (r *rig) stored(topic string) []*block.Block {
	if r.stream != nil {
		r.stream.Flush(r.t.Context())
	}
	ingesttest.Drain(r.t, r.intake.Spool, func(topic string, entry *spool.Entry) {
		if entry.Kind == spool.Record {
			r.letters++
			return
		}
		b := ingesttest.Block(r.t, entry)
		r.blocks[topic] = append(r.blocks[topic], b)
	})
	return r.blocks[topic]
}

// row is one sample, as it was stored or as a read would give it.
type row struct {
	value          int
	time           int64
	shot, timing   string
	doubt, guessed bool
}

func rowsOf(b *block.Block) (rows []row) {
	for i, value := range block.View[int32](b.Columns[0].Data)[:b.Rows] {
		rows = append(rows, row{value: int(value), time: b.Time(i), shot: b.Shot, timing: b.Timing, guessed: b.ShotInferred})
	}
	return rows
}

func (r *rig) storedRows() (rows []row) {
	for _, b := range r.stored(countsTopic) {
		rows = append(rows, rowsOf(b)...)
	}
	return rows
}

// joinedRows places the bursts as a read does.
func (r *rig) joinedRows() (rows []row) {
	var extent block.Extent
	blocks := r.stored(countsTopic)
	for _, b := range blocks {
		extent.AddBlock(b)
	}
	placements := r.shots.Join(extent.Bursts)
	for _, b := range blocks {
		burst, _ := block.BurstOf(&b.Series)
		placement, moved := placements[shot.IDOf(&burst)], *b
		moved.Shift(placement.Trigger - b.Trigger)
		for _, each := range rowsOf(&moved) {
			each.shot, each.doubt = placement.Shot, placement.Doubt != ""
			rows = append(rows, each)
		}
	}
	return rows
}

// ramp returns rows whose values count up.
func ramp(first, count int) (data []byte) {
	for value := range count {
		data = binary.LittleEndian.AppendUint32(data, uint32(first+value))
	}
	return data
}

// packet returns ten rows of the counted layout, whose values are their numbers.
func packet(first int) []byte {
	return append(binary.BigEndian.AppendUint16([]byte{0xca, 0xfe}, uint16(first&math.MaxUint16)), ramp(first, 10)...)
}
