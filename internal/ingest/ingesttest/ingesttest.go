// Package ingesttest gives tests and benchmarks an intake with a spool, and no Kafka.
package ingesttest

import (
	"log/slog"
	"testing"

	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/base/metrics"
	"github.com/ingestd/ingestd/internal/base/scratch"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/config"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/socket"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/spool"
)

// Config parses the text of a config.
func Config(t testing.TB, text string) *config.Config {
	c, err := config.Parse("test.yaml", []byte(text))
	testenv.Must(t, err)
	return c
}

type intactSpool struct{ testing.TB }

func (intactSpool) Synced(string, int) {}

func (s intactSpool) Damaged(_ string, _ int64, _ bool, detail error) { s.Error(detail) }

// New returns an intake whose spool is in a folder. Nothing syncs or empties that by itself.
func New(t testing.TB, c *config.Config, fsys disk.FS, folder string) *ingest.Intake {
	slog.SetLogLoggerLevel(slog.LevelError)
	s, err := spool.Open(spool.Options{FS: fsys, Folder: folder, MaxSize: c.Spool.MaxSize, Observer: intactSpool{t}})
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, s.Close()) })
	m := metrics.New()
	budget := memory.New(c.Memory)
	return &ingest.Intake{
		Memory: budget, Scratch: &scratch.Space{Folder: t.TempDir(), Budget: budget},
		Rules: func() *ingest.Rules { return c.Rules }, Spool: s, Metrics: m, Bookmarks: jsonfile.Folder(t.TempDir()),
		Letters: &deadletter.Writer{Spool: s, Metrics: m}, Timeline: new(shot.Registry).Timeline,
	}
}

// Feed hands data to a stream in reads of at most that size.
func Feed(t testing.TB, stream socket.Stream, data []byte, readSize int) {
	for len(data) > 0 {
		n := copy(stream.Buffer(), data[:min(readSize, len(data))])
		stream.Received(t.Context(), n, 0)
		data = data[n:]
	}
}

// Drain syncs the spool, visits its entries topic by topic, and confirms them.
func Drain(t testing.TB, s *spool.Spool, visit func(topic string, entry *spool.Entry)) {
	for _, log := range s.Logs() {
		testenv.Must(t, log.Sync())
		for reader := log.NewReader(log.Confirmed()); reader.Position() < log.Synced(); log.Confirm(reader.Position(), nil) {
			entries, err := reader.Next()
			testenv.Must(t, err)
			for i := range entries {
				visit(log.Topic(), &entries[i])
			}
		}
	}
}
