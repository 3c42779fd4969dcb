package bench

import (
	"bytes"
	"fmt"
	"io"
	"syscall"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/frames"
	"github.com/ingestd/ingestd/internal/wire/lineproto"
	"github.com/ingestd/ingestd/internal/wire/parquet"
	"github.com/ingestd/ingestd/internal/wire/zstdframe"
)

const channels, passRows, passSamples = 32, 32768, 32768 * channels

// measure runs a pass of that many samples over and over, and reports them per CPU second of this process.
func measure(b *testing.B, samples int, pass func()) {
	b.ReportAllocs()
	began := CPU(syscall.RUSAGE_SELF)
	for b.Loop() {
		pass()
	}
	b.ReportMetric(float64(b.N*samples)/(CPU(syscall.RUSAGE_SELF)-began).Seconds()/1e6, "Msamples/cpu-s")
}

var countsSchema = &topology.Schema{Key: "coil_id", Counts: true, Fields: []topology.Field{{Name: "counts", Type: topology.Int16}}}

func nextBlocks(digitizer *Digitizer, rows int, start int64) (blocks []*block.Block) {
	for channel, counts := range digitizer.NextColumns(rows) {
		b := block.New(countsSchema, block.Series{Key: fmt.Sprint("M", channel), Slope: VoltsPerCount, Unit: "V"})
		b.Rows, b.StartNS, b.RateHz, b.Columns[0].Data = rows, start, 1e6, counts
		blocks = append(blocks, b)
	}
	return blocks
}

func encode(dst []byte, blocks ...*block.Block) []byte {
	for _, b := range blocks {
		dst = parquet.AppendRecord(dst, b)
	}
	return dst
}

func BenchmarkSplit(b *testing.B) {
	splitter, rows := frames.Splitter{Sample: frames.Sample{Type: topology.Int16}, Channels: channels}, NewDigitizer(channels).Next(passRows)
	splitter.Reset(passRows)
	measure(b, passSamples, func() {
		splitter.Add(rows, splitter.RowSize())
		splitter.Take(func([][]byte) {})
	})
}

func BenchmarkParseLines(b *testing.B) {
	var parser lineproto.Parser
	text := NewDigitizer(channels).AppendLines(nil, 1024, time.Now().UnixNano())
	measure(b, 1024*channels, func() {
		for rest := text; len(rest) > 0; {
			line, _ := lineproto.NextLine(rest, false)
			if _, tail := lineproto.Cut(line); !parser.ParseTail(tail) {
				b.Fatalf("%q is not plain", line)
			}
			rest = rest[len(line)+1:]
		}
	})
}

func BenchmarkRecord(b *testing.B) {
	for _, rows := range []int{1, passRows} {
		blocks, encoded := nextBlocks(NewDigitizer(channels), rows, time.Now().UnixNano()), []byte(nil)
		b.Run(fmt.Sprintf("encode/rows=%d", rows), func(b *testing.B) {
			measure(b, rows*channels, func() { encoded = encode(encoded[:0], blocks...) })
		})
		b.Run(fmt.Sprintf("decode/rows=%d", rows), func(b *testing.B) {
			stream := encode(nil, blocks[0])
			measure(b, rows, func() {
				_, err := parquet.ReadRecord("coil_id", "k", stream)
				testenv.Must(b, err)
			})
		})
	}
}

func BenchmarkZstd(b *testing.B) {
	batch := bytes.Join(GlobusM2.Play(channels).NextColumns(passRows/2), nil)
	compressed, expanded := zstdframe.Append(nil, batch), []byte(nil)
	b.Run("compress", func(b *testing.B) {
		measure(b, passSamples/2, func() { compressed = zstdframe.Append(compressed[:0], batch) })
		b.ReportMetric(float64(len(compressed))/(passSamples/2), "bytes/sample")
	})
	b.Run("expand", func(b *testing.B) {
		measure(b, passSamples/2, func() {
			var err error
			expanded, err = zstdframe.AppendExpanded(expanded[:0], compressed)
			testenv.Must(b, err)
		})
	})
}

// toParquet returns a pass that writes one partition's share of the channels as a file.
func toParquet(t testing.TB, passes int, size *int64) (samples int, pass func()) {
	var blocks []block.Chunk
	digitizer := NewDigitizer(channels)
	for i := range passes {
		for _, b := range nextBlocks(digitizer, passRows, int64(i)*passRows*1000)[:channels/4] {
			c, err := parquet.ReadRecord("coil_id", b.Key, encode(nil, b))
			testenv.Must(t, err)
			blocks = append(blocks, c)
		}
	}
	return len(blocks) * passRows, func() {
		writer := coldfile.NewWriter(io.Discard, countsSchema, 128<<20)
		for _, each := range blocks {
			testenv.Must(t, writer.Add(each))
		}
		var err error
		*size, err = writer.Flush()
		testenv.Must(t, err)
	}
}

func BenchmarkParquet(b *testing.B) {
	var size int64
	samples, pass := toParquet(b, 64, &size)
	measure(b, samples, pass)
	b.ReportMetric(float64(size)/float64(samples), "bytes/sample")
}
