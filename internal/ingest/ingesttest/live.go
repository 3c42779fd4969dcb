package ingesttest

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/config"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/topology"
)

// Live returns an intake whose spool is on disk and syncs by itself, as a daemon's does.
func Live(t testing.TB, c *config.Config) *ingest.Intake { return LiveOn(t, c, disk.OS) }

// LiveOn is Live for a disk that a test controls.
func LiveOn(t testing.TB, c *config.Config, fsys disk.FS) *ingest.Intake {
	intake := New(t, c, fsys, t.TempDir())
	ctx, stop := context.WithCancel(context.Background())
	var syncing sync.WaitGroup
	syncing.Go(func() {
		for sleep.For(ctx, time.Millisecond) {
			for _, log := range intake.Spool.Logs() {
				_ = log.Sync() // whoever waits for the log hears of a failure
			}
		}
	})
	t.Cleanup(func() {
		stop()
		syncing.Wait()
	})
	return intake
}

// Contents is what a spool holds, in words that a test can compare.
type Contents struct {
	// Samples has the key, the values and the unit of each sample, as in "M01 0.5 V". Counts are scaled.
	// A state update is its key and its values, and any other record is its key and its value.
	Samples []string
	// Times has the time of each sample of a measurement.
	Times []int64
	// Letters has the reason and the input of each dead letter, as in "syntax oops".
	Letters []string
}

// Read returns all that has been written to a spool, topic by topic.
func Read(t testing.TB, s *spool.Spool) (found Contents) {
	t.Helper()
	for _, log := range s.Logs() {
		testenv.Must(t, log.Sync())
		for reader := log.NewReader(log.Oldest()); reader.Position() < log.Synced(); {
			entries, err := reader.Next()
			testenv.Must(t, err)
			for i := range entries {
				testenv.Must(t, found.add(log.Topic(), &entries[i]))
			}
		}
	}
	return found
}

func (c *Contents) add(topic string, entry *spool.Entry) (err error) {
	switch _, isLetter := topology.DeadLetterParent(topic); {
	case entry.Kind == spool.Block || entry.Kind == spool.Counts:
		var chunk block.Chunk
		if chunk, err = record.DecodeEntry(entry); err == nil {
			c.addBlock(chunk.Unpack())
		}
	case entry.Kind == spool.StateUpdate:
		var update record.Update
		err = json.Unmarshal(entry.Meta, &update)
		words := []string{string(entry.Key)}
		for _, name := range slices.Sorted(maps.Keys(update.Values)) {
			words = append(words, string(update.Values[name]))
		}
		c.Samples = append(c.Samples, strings.Join(words, " "))
	case entry.Kind == spool.Record && isLetter:
		var headers map[string]string
		err = json.Unmarshal(entry.Meta, &headers)
		c.Letters = append(c.Letters, headers["reason"]+" "+string(entry.Value))
	case entry.Kind == spool.Record:
		c.Samples = append(c.Samples, string(entry.Key)+" "+string(entry.Value))
	}
	return err
}

func (c *Contents) addBlock(b *block.Block) {
	columns := b.Columns
	if b.Schema.Counts {
		columns = []block.Column{b.Values()}
	}
	for row := range b.Rows {
		words := append([]string{b.Key}, b.Labels...)
		for i := range columns {
			words = append(words, strings.TrimSuffix(string(columns[i].AppendJSON(nil, row)), ".0"))
		}
		c.Samples = append(c.Samples, strings.TrimSpace(strings.Join(append(words, b.Unit), " ")))
	}
	c.Times = b.AppendTimes(c.Times)
}

// Equal fails the test unless a list has just the items that are wanted, in their order.
func Equal(t testing.TB, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// Eventually polls until a condition holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for giveUp := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(giveUp) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Block returns the samples of an entry of measurements, in memory of their own.
func Block(t testing.TB, entry *spool.Entry) *block.Block {
	t.Helper()
	copied := *entry
	copied.Value = bytes.Clone(entry.Value)
	chunk, err := record.DecodeEntry(&copied)
	testenv.Must(t, err)
	return chunk.Unpack()
}
