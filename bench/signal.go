// Package bench has the data and the config that the benchmarks share. Its tests measure each stage alone.
package bench

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

// VoltsPerCount is the gain of the GOLEM recording's first channel.
const VoltsPerCount = 0.001220703125

// Recording is interleaved channels from a real machine.
type Recording struct {
	Name     string
	Type     topology.Type
	Channels int
	// Load returns its rows, and whether they were measured. They are generated noise if the recording is absent.
	Load func() (rows []byte, measured bool)
}

// The recordings in ../shared/recordings.
var (
	GOLEM    = newRecording("GOLEM", "shot 22471, CTU Prague", "golem_22471_uloop_irog.i16", topology.Int16, 2)
	MAST     = newRecording("MAST", "UKAEA, through FAIR-MAST", "mast_s0_magnetics.i16", topology.Int16, 9)
	GlobusM2 = newRecording("Globus-M2", "shot 38654, Ioffe Institute", "globusm2_38654_magnetics_phys.f32", topology.Float32, 96)
)

func newRecording(name, credit, file string, t topology.Type, channels int) *Recording {
	return &Recording{name, t, channels, sync.OnceValues(func() ([]byte, bool) {
		if path, found := testenv.Shared("recordings/" + file); found {
			if rows, err := os.ReadFile(path); err == nil {
				fmt.Printf("data: %s (%s), with fresh noise on each pass\n", name, credit)
				return rows, true
			}
		}
		fmt.Printf("data: generated noise in place of %s, because ../shared/recordings is absent\n", name)
		counts := make([]int16, 40_000*channels)
		for i := range counts {
			counts[i] = int16(2000*math.Sin(float64(i/channels)/2500) + 12*rand.NormFloat64())
		}
		return block.Convert(block.Bytes(counts), topology.Int16, t), false
	})}
}

// Digitizer plays a recording over and over as interleaved rows, each channel from a start of its own.
// A copy of one plays the same as the original from there on, though not at the same time.
type Digitizer struct {
	Type     topology.Type
	Channels int
	loop     []byte
	at       int
	noise    uint64
	out      []byte
}

// NewDigitizer plays the GOLEM recording.
func NewDigitizer(channels int) *Digitizer { return GOLEM.Play(channels) }

// Play returns a digitizer whose count of channels is a multiple of four.
func (r *Recording) Play(channels int) *Digitizer {
	rows, _ := r.Load()
	size := r.Type.Size()
	length := len(rows) / size / r.Channels
	loop := make([]byte, length*channels*size)
	for channel := range channels {
		start := channel * length / channels
		for row := range length {
			copy(loop[(row*channels+channel)*size:][:size], rows[((start+row)%length*r.Channels+channel%r.Channels)*size:])
		}
	}
	return &Digitizer{Type: r.Type, Channels: channels, loop: loop, noise: rand.Uint64() | 1}
}

// Next returns that many rows, which last until the next call. The lowest bit of every
// sample is drawn afresh, so that no compressor finds the loop.
func (d *Digitizer) Next(rows int) []byte {
	lowestBits := uint64(0x0001_0001_0001_0001)
	if d.Type.Size() == 4 {
		lowestBits = 0x0000_0001_0000_0001
	}
	size := d.Type.Size() * d.Channels * rows
	if cap(d.out) < size {
		d.out = make([]byte, size)
	}
	for out := d.out[:size]; len(out) > 0; {
		source := block.View[uint64](d.loop[d.at:min(d.at+len(out), len(d.loop))])
		words, noise := block.View[uint64](out)[:len(source)], d.noise
		for i, word := range source {
			noise ^= noise << 7
			noise ^= noise >> 9
			words[i] = word ^ noise&lowestBits
		}
		out, d.at, d.noise = out[8*len(source):], (d.at+8*len(source))%len(d.loop), noise
	}
	return d.out[:size]
}

// AppendLines appends that many rows of counts as volts in line protocol, a line a sample and a millisecond a row.
func (d *Digitizer) AppendLines(text []byte, rows int, start int64) []byte {
	for i, count := range block.View[int16](d.Next(rows)) {
		text = strconv.AppendInt(append(text, "volts,coil_id=M"...), int64(i%d.Channels), 10)
		text = strconv.AppendFloat(append(text, " value="...), float64(count)*VoltsPerCount, 'f', 6, 64)
		text = append(strconv.AppendInt(append(text, ' '), start+int64(i/d.Channels)*1e6, 10), '\n')
	}
	return text
}
