package bench

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/testenv"
)

const channels = 32

// signal is two interleaved channels of digitizer counts.
var signal = sync.OnceValue(func() []int16 {
	if path, found := testenv.Shared("recordings/golem_22471_uloop_irog.i16"); found {
		if recording, err := os.ReadFile(path); err == nil {
			fmt.Println("data: GOLEM shot 22471 (CTU Prague), with fresh noise on each pass")
			return block.View[int16](recording)
		}
	}
	fmt.Println("data: generated noise, because ../shared/recordings is absent")
	generated := make([]int16, 80_000)
	for i := range generated {
		generated[i] = int16(2000*math.Sin(float64(i)/5000) + 12*rand.NormFloat64())
	}
	return generated
})

// fillRows gives each channel its own stretch of the signal, and each sample fresh noise, so that no compressor finds the loop.
func fillRows(rows []int16) []byte {
	source := signal()
	length := len(source) / 2
	for channel := range channels {
		at, noise := rand.IntN(length), uint64(0)
		for row := range len(rows) / channels {
			if noise >>= 2; row%32 == 0 {
				noise = rand.Uint64()
			}
			rows[row*channels+channel] = source[2*at+channel%2] + int16(noise&3) - 1
			if at++; at == length {
				at = 0
			}
		}
	}
	return block.Bytes(rows)
}

// lineProtocol is the same samples as volts, a line each.
func lineProtocol(samples int) (text []byte) {
	start := time.Now().UnixNano()
	for i, count := range block.View[int16](fillRows(make([]int16, samples))) {
		text = fmt.Appendf(text, "volts,coil_id=M%02d value=%.6f %d\n", i%channels, float64(count)*0.001220703125, start+int64(i/channels)*1000)
	}
	return text
}

func topicsAndFeeds() string {
	var keys []string
	for channel := range channels {
		keys = append(keys, fmt.Sprintf("{key: M%02d, slope: 0.001220703125}", channel))
	}
	return `
topics:
  bench.magnetics.counts: {class: measurement, key: coil_id, counts: {type: int16, unit: V}}
  bench.magnetics.volts: {class: measurement, key: coil_id, aliases: [volts], fields: {value: {type: float64, unit: V}}}
feeds:
  frames: {type: frames, listen: "tcp://127.0.0.1:0", topic: bench.magnetics.counts, sample: int16le, rate: 1000000,
    channels: [` + strings.Join(keys, ", ") + `]}
  lines: {type: line_protocol, listen: "tcp://127.0.0.1:0"}
`
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for a wrong first argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

// measure runs a pass of that many samples over and over, and reports them per CPU second of this process.
func measure(b *testing.B, samples int, pass func()) {
	b.ReportAllocs()
	began := cpuSeconds()
	for b.Loop() {
		pass()
	}
	b.ReportMetric(float64(b.N*samples)/(cpuSeconds()-began)/1e6, "Msamples/cpu-s")
}
