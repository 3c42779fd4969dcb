package bench

import (
	"io"
	"testing"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/coldfile"
	"github.com/ingestd/ingestd/internal/disk"
	"github.com/ingestd/ingestd/internal/ingest/framefeed"
	"github.com/ingestd/ingestd/internal/ingest/ingesttest"
	"github.com/ingestd/ingestd/internal/ingest/linefeed"
	"github.com/ingestd/ingestd/internal/ingest/socket"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/testenv"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/frames"
	"github.com/ingestd/ingestd/internal/wire/squeeze"
)

const passRows, passSamples = 32768, 32768 * channels

var countsSchema = &topology.Schema{Key: "coil_id", Counts: true, Fields: []topology.Field{{Name: "counts", Type: topology.Int16}}}

func newSplitter() *frames.Splitter {
	return &frames.Splitter{Sample: frames.Sample{Type: topology.Int16}, Channels: channels}
}

func passBlocks() (blocks []*block.Block) {
	for channel, counts := range newSplitter().Split(fillRows(make([]int16, passSamples))) {
		b := block.New(countsSchema, block.Series{Key: string(rune('A' + channel)), Slope: 0.001220703125, Unit: "V"})
		b.Rows, b.StartNS, b.RateHz, b.Columns[0].Data = passRows, 1_700_000_000e9, 1e6, counts
		blocks = append(blocks, b)
	}
	return blocks
}

func encode(t testing.TB, dst []byte, blocks ...*block.Block) []byte {
	for _, b := range blocks {
		var err error
		dst, err = b.AppendArrow(dst)
		testenv.Must(t, err)
	}
	return dst
}

func BenchmarkSplit(b *testing.B) {
	splitter, rows := newSplitter(), fillRows(make([]int16, passSamples))
	measure(b, passSamples, func() { splitter.Split(rows) })
}

func BenchmarkArrowEncode(b *testing.B) {
	blocks, encoded := passBlocks(), []byte(nil)
	measure(b, passSamples, func() { encoded = encode(b, encoded[:0], blocks...) })
}

func BenchmarkArrowDecode(b *testing.B) {
	stream := encode(b, nil, passBlocks()[0])
	measure(b, passRows, func() {
		_, err := block.FromArrow("", "k", stream)
		testenv.Must(b, err)
	})
}

func BenchmarkZstd(b *testing.B) {
	batch, compressed := encode(b, nil, passBlocks()[:channels/4]...), []byte(nil)
	measure(b, passSamples/4, func() { compressed = squeeze.Append(compressed[:0], batch) })
	b.ReportMetric(float64(len(compressed))/(passSamples/4), "bytes/sample")
}

func BenchmarkParquet(b *testing.B) {
	const passes = 8
	var blocks []*block.Block
	for pass := range passes {
		for _, each := range passBlocks()[:channels/4] {
			each.StartNS += int64(pass) * passRows * 1000
			blocks = append(blocks, each)
		}
	}
	var size int64
	measure(b, len(blocks)*passRows, func() {
		writer := coldfile.NewWriter(io.Discard, countsSchema, 128<<20)
		for _, each := range blocks {
			testenv.Must(b, writer.Add(each))
		}
		var err error
		size, err = writer.Flush()
		testenv.Must(b, err)
	})
	b.ReportMetric(float64(size)/float64(len(blocks)*passRows), "bytes/sample")
}

// throughSpool returns a pass that takes a feed's bytes through a synced spool, and reads them back as the publisher does.
func throughSpool(t testing.TB, feed string, samples int) (pass func()) {
	c := ingesttest.Config(t, "spool: {max_size: 512MiB}\nbatch: {linger: 1h}"+topicsAndFeeds())
	intake := ingesttest.New(t, c, disk.OS, t.TempDir())
	var stream socket.Stream = framefeed.New(feed, c.Feeds[0].Frames, intake).NewStream()
	data := fillRows(make([]int16, samples))
	if feed == "lines" {
		stream, data = linefeed.NewStream(intake, feed, 0), lineProtocol(samples)
	}
	return func() {
		ingesttest.Feed(t, stream, data, 256<<10)
		stream.Flush(t.Context())
		spooled := 0
		ingesttest.Drain(t, intake.Spool, func(_ string, entry *spool.Entry) { spooled += int(entry.Numbers.Len()) })
		if spooled != samples {
			t.Fatalf("%d of %d samples are in the spool", spooled, samples)
		}
	}
}

func BenchmarkThroughSpool(b *testing.B) {
	for _, feed := range []string{"frames", "lines"} {
		b.Run(feed, func(b *testing.B) { measure(b, passSamples, throughSpool(b, feed, passSamples)) })
	}
}

func TestNothingIsAllocatedPerSample(t *testing.T) {
	const samples, samplesPerAllocation = 1 << 18, 25
	for _, feed := range []string{"frames", "lines"} {
		if allocations := testing.AllocsPerRun(2, throughSpool(t, feed, samples)); allocations > samples/samplesPerAllocation {
			t.Errorf("%s: %.0f allocations for %d samples", feed, allocations, samples)
		}
	}
}
