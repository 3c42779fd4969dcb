// Package bench has the data and the config that the benchmarks share. Its tests measure each stage alone.
package bench

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
)

// VoltsPerCount is the gain of the recording's first channel.
const VoltsPerCount = 0.001220703125

// Recording returns two interleaved channels of digitizer counts, and whether they were measured and not made up.
var Recording = sync.OnceValues(func() (counts []int16, measured bool) {
	if path, found := testenv.Shared("recordings/golem_22471_uloop_irog.i16"); found {
		if recording, err := os.ReadFile(path); err == nil {
			fmt.Println("data: GOLEM shot 22471 (CTU Prague), with fresh noise on each pass")
			return block.View[int16](recording), true
		}
	}
	fmt.Println("data: generated noise, because ../shared/recordings is absent")
	counts = make([]int16, 80_000)
	for i := range counts {
		counts[i] = int16(2000*math.Sin(float64(i)/5000) + 12*rand.NormFloat64())
	}
	return counts, false
})

// Digitizer plays the recording over and over as interleaved rows, each channel from a start of its own.
type Digitizer struct {
	Channels int
	loop     []byte
	at       int
	noise    uint64
	out      []byte
}

// NewDigitizer returns a digitizer whose count of channels is a multiple of four.
func NewDigitizer(channels int) *Digitizer {
	recording, _ := Recording()
	length := len(recording) / 2
	loop := make([]int16, length*channels)
	for channel := range channels {
		start := channel * length / channels
		for row := range length {
			loop[row*channels+channel] = recording[2*((start+row)%length)+channel%2]
		}
	}
	return &Digitizer{Channels: channels, loop: block.Bytes(loop), noise: rand.Uint64() | 1}
}

// Next returns that many rows, which last until the next call. The lowest bit of every
// count is drawn afresh, so that no compressor finds the loop.
func (d *Digitizer) Next(rows int) []byte {
	const lowestBits = 0x0001_0001_0001_0001
	size := 2 * d.Channels * rows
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

// AppendLines appends that many rows as volts in line protocol, a line a sample and a microsecond a row.
func (d *Digitizer) AppendLines(text []byte, rows int, start int64) []byte {
	for i, count := range block.View[int16](d.Next(rows)) {
		text = strconv.AppendInt(append(text, "volts,coil_id=M"...), int64(i%d.Channels), 10)
		text = strconv.AppendFloat(append(text, " value="...), float64(count)*VoltsPerCount, 'f', 6, 64)
		text = append(strconv.AppendInt(append(text, ' '), start+int64(i/d.Channels)*1000, 10), '\n')
	}
	return text
}

// Config returns a machine's topics counts, volts and state, and the feeds frames and lines.
func Config(machine string, channels int) string {
	var keys []string
	for channel := range channels {
		keys = append(keys, fmt.Sprintf("{key: M%d, slope: %v}", channel, VoltsPerCount))
	}
	return fmt.Sprintf(`
topics:
  %[1]s.bench.counts: {class: measurement, key: coil_id, counts: {type: int16, unit: V}}
  %[1]s.bench.volts: {class: measurement, key: coil_id, aliases: [volts], fields: {value: {type: float64, unit: V}}}
  %[1]s.bench.state: {class: state, key: cell_id, aliases: [state], fields: {value: {type: float64, unit: T}}}
feeds:
  frames: {type: frames, listen: "tcp://127.0.0.1:0", topic: %[1]s.bench.counts, sample: int16le, rate: 1000000, channels: [%[2]s]}
  lines: {type: line_protocol, listen: "tcp://127.0.0.1:0"}
`, machine, strings.Join(keys, ", "))
}

// CPU returns the CPU time so far of syscall.RUSAGE_SELF or syscall.RUSAGE_THREAD.
func CPU(of int) time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(of, &usage) // it fails only for a wrong first argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
