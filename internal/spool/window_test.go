package spool

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/testenv"
)

func TestABacklogThatLeftThePageCacheIsReadWhole(t *testing.T) {
	s, err := Open(Options{FS: disk.OS, Folder: t.TempDir(), MaxSize: 256 << 20, Observer: &observer{}})
	testenv.Must(t, err)
	defer s.Close()
	random, noise := rand.New(rand.NewPCG(1, 1)), make([]byte, 2*OrdinaryEntrySize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	log, values := s.Log("a.b.c"), [][]byte{}
	for log.Written() < 2*cachedBacklog {
		size := []int{1, disk.Sector, 30_000, usualRead, OrdinaryEntrySize + 1}[len(values)%5] + random.IntN(5000)
		values = append(values, noise[len(values):][:size])
		batch := &Batch{Log: log}
		testenv.Must(t, errors.Join(batch.Add(&Draft{Kind: Block, Samples: 1, Value: values[len(values)-1]}), s.Append(batch), log.Sync()))
	}
	direct := 0
	for reader := log.NewReader(0); reader.Position() < log.Synced(); {
		entries, err := reader.Next()
		if testenv.Must(t, err); reader.window.direct {
			direct++
		}
		for _, entry := range entries {
			if !bytes.Equal(entry.Value, values[0]) {
				t.Fatalf("the entry before position %d has changed", entry.End)
			}
			values = values[1:]
		}
	}
	if len(values) > 0 || direct == 0 {
		t.Errorf("%d entries are missing, after %d reads from the disk", len(values), direct)
	}
}
