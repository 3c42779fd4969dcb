package bench

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/framefeed"
	"github.com/ingestd/ingestd/internal/ingest/ingesttest"
	"github.com/ingestd/ingestd/internal/ingest/linefeed"
	"github.com/ingestd/ingestd/internal/ingest/socket"
	"github.com/ingestd/ingestd/internal/ingest/tablefeed"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/wire/sheet"
)

// toBatches returns a pass that takes blocks of that many rows from a feed's bytes, through a synced spool, into batches.
func toBatches(t testing.TB, feed string, channels, rows, blocks int) (samples int, pass func()) {
	c := ingesttest.Config(t, "spool: {max_size: 512MiB}\nbatch: {linger: 1h}"+Config("m", channels))
	intake, digitizer := ingesttest.New(t, c, disk.OS, t.TempDir()), NewDigitizer(channels)
	var stream socket.Stream = framefeed.New(feed, c.Feeds[0].Spec.(*framefeed.Spec).Digitizer, intake).NewStream()
	data := digitizer.Next(rows * blocks)
	if feed == "lines" {
		stream, data = linefeed.NewStream(intake, feed, 0), digitizer.AppendLines(nil, rows*blocks, time.Now().UnixNano())
	}
	packer, err := NewPacker()
	testenv.Must(t, err)
	samples = channels * rows * blocks
	return samples, func() {
		for part := range blocks {
			ingesttest.Feed(t, stream, data[part*len(data)/blocks:(part+1)*len(data)/blocks], 256<<10)
			stream.Flush(t.Context())
		}
		packAll(t, intake, packer, samples)
	}
}

// packAll puts all that the spool holds into sealed batches.
func packAll(t testing.TB, intake *ingest.Intake, packer *Packer, samples int) {
	packed, round := 0, packer.NewRound()
	ingesttest.Drain(t, intake.Spool, func(_ string, entry *spool.Entry) {
		packed += packer.Add(round, entry)
	})
	packer.Seal(round)
	if round.Release(); packed != samples {
		t.Fatalf("%d of %d samples are in batches", packed, samples)
	}
}

func BenchmarkFeedToBatches(b *testing.B) {
	for _, feed := range []string{"frames", "lines"} {
		b.Run(feed, func(b *testing.B) {
			samples, pass := toBatches(b, feed, channels, passRows, 1)
			measure(b, samples, pass)
		})
	}
}

// BenchmarkBlockSize gives the plot in docs/performance.md.
func BenchmarkBlockSize(b *testing.B) {
	for _, channels := range []int{4, 32, 192, 1024} {
		for rows := 1; rows <= 32768 && channels*rows <= 2<<20; rows *= 8 {
			b.Run(fmt.Sprintf("channels=%d/rows=%d", channels, rows), func(b *testing.B) {
				samples, pass := toBatches(b, "frames", channels, rows, max(1, 4<<20/(channels*(2*rows+512))))
				measure(b, samples, pass)
			})
		}
	}
}

func TestNothingIsAllocatedPerSample(t *testing.T) {
	const samplesPerAllocation = 200
	check := func(stage string, samples int, pass func()) {
		if allocations := testing.AllocsPerRun(2, pass); allocations > float64(samples/samplesPerAllocation) {
			t.Errorf("%s: %.0f allocations for %d samples", stage, allocations, samples)
		}
	}
	for _, feed := range []string{"frames", "lines"} {
		samples, pass := toBatches(t, feed, channels, 8192, 1)
		check(feed, samples, pass)
	}
	samples, pass := toParquet(t, 4, new(int64))
	check("Parquet", samples, pass)
}

func BenchmarkPostToBatches(b *testing.B) {
	const rows = 4096
	arrow, err := NewDigitizer(channels).NextArrow(rows, time.Now().UnixNano())
	testenv.Must(b, err)
	csv := NewDigitizer(channels).AppendCSV([]byte(CSVHeader), rows, time.Now().UnixNano())
	for format, read := range map[string]func(*ingest.Batch) error{
		"arrow": func(batch *ingest.Batch) error { return tablefeed.ReadArrow(b.Context(), batch, arrow, time.Now()) },
		"csv": func(batch *ingest.Batch) error {
			return tablefeed.ReadCSV(b.Context(), batch, csv, time.Now(), "", sheet.Options{})
		},
	} {
		b.Run(format, func(b *testing.B) {
			intake := ingesttest.New(b, ingesttest.Config(b, Config("m", channels)), disk.OS, b.TempDir())
			packer, err := NewPacker()
			testenv.Must(b, err)
			measure(b, rows*channels, func() {
				batch := intake.NewBatch(record.Origin{Feed: "http", Target: "volts"})
				testenv.Must(b, errors.Join(read(batch), batch.Offer(b.Context())))
				packAll(b, intake, packer, rows*channels)
			})
		})
	}
}
