package spool

import (
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/disk/simdisk"
	"github.com/ingestd/ingestd/internal/base/testenv"
)

const firstSegment = "/spool/a.b.c/00000000000000000000.seg"

func newDisk() *simdisk.Disk { return simdisk.New(rand.New(rand.NewPCG(1, 1))) }

func open(t testing.TB, fsys disk.FS) *Spool {
	s, err := Open(Options{FS: fsys, Folder: "/spool", MaxSize: 1 << 20, Observer: &observer{}})
	testenv.Must(t, err)
	return s
}

func put(s *Spool, topic, key string, size int) error {
	batch := &Batch{Log: s.Log(topic)}
	return errors.Join(batch.Add(&Draft{Kind: Block, Samples: 1, Key: key, Value: make([]byte, size)}), s.Append(batch))
}

func keys(t testing.TB, log *Log) (found string) {
	for reader := log.NewReader(log.Confirmed()); reader.Position() < log.Synced(); {
		entries, err := reader.Next()
		testenv.Must(t, err)
		for _, entry := range entries {
			found += string(entry.Key)
		}
	}
	return found
}

func segmentOf(t testing.TB, entries ...string) []byte {
	fsys := newDisk()
	s := open(t, fsys)
	for _, key := range entries {
		testenv.Must(t, put(s, "a.b.c", key, 20))
	}
	segment, err := disk.ReadFile(fsys, firstSegment)
	testenv.Must(t, err)
	return segment
}

func diskWith(t testing.TB, path string, content []byte) disk.FS {
	fsys := newDisk()
	testenv.Must(t, errors.Join(disk.MakeFolder(fsys, "/spool/a.b.c"), disk.WriteFile(fsys, path, content)))
	return fsys
}

func TestAFailedSyncIsNeverFollowedByAnAcknowledgement(t *testing.T) {
	fsys := newDisk()
	s := open(t, fsys)
	testenv.Must(t, put(s, "a.b.c", "a", 10))
	log := s.Log("a.b.c")
	fsys.FaultRate = 1
	first := log.Sync()
	fsys.FaultRate = 0
	if first == nil || log.Sync() == nil || log.WaitSynced(t.Context(), log.Written()) == nil || put(s, "a.b.c", "b", 10) == nil {
		t.Error("the log went on after a failed sync")
	}
	if got := keys(t, log); got != "" {
		t.Errorf("unsynced entries %q could be published", got)
	}
}

func TestAnyFlippedByteCostsOneEntryAtMost(t *testing.T) {
	segment := segmentOf(t, "a", "b", "c")
	entrySize := (len(segment) - segmentHeaderSize) / 3
	for at := range segment {
		segment[at] ^= 0x40
		s := open(t, diskWith(t, firstSegment, segment))
		segment[at] ^= 0x40
		want, wantDamaged := "abc", 0
		if at >= segmentHeaderSize {
			want, wantDamaged = []string{"bc", "ac", "ab"}[(at-segmentHeaderSize)/entrySize], entrySize
		}
		if got, damaged := keys(t, s.Log("a.b.c")), s.Observer.(*observer).damaged; got != want || damaged != int64(wantDamaged) {
			t.Errorf("byte %d: read %q with %d bytes damaged, want %q with %d", at, got, damaged, want, wantDamaged)
		}
	}
}

func TestANewerSegmentIsRefused(t *testing.T) {
	header := le.AppendUint32([]byte(segmentMagic), Version+1)
	fsys := diskWith(t, firstSegment, le.AppendUint32(header, crc32.Checksum(header, castagnoli)))
	if _, err := Open(Options{FS: fsys, Folder: "/spool"}); err == nil || !strings.Contains(err.Error(), fmt.Sprint("format version ", Version+1)) {
		t.Errorf("got %v", err)
	}
}

func TestNoTopicTakesAnothersRoomAndAuditHasTheLast(t *testing.T) {
	s := open(t, newDisk())
	fill := func(topic string) (entries int) {
		for put(s, topic, "k", 1000) == nil {
			entries++
		}
		return entries
	}
	if letters := fill("dlq.a.b.c"); letters > 70 {
		t.Errorf("dead letters took %d KB of 1 MiB", letters)
	}
	for _, topic := range []string{"a.b.c", "a.b.d", "a.b.e", "a.audit"} {
		if entries := fill(topic); entries < 5 {
			t.Errorf("%s found room for only %d entries", topic, entries)
		}
	}
	if s.Size() > s.MaxSize {
		t.Errorf("the spool grew to %d bytes", s.Size())
	}
}

func TestConfirmedSegmentsGiveWayToNewEntries(t *testing.T) {
	s := open(t, newDisk())
	log := s.Log("a.b.c")
	for range 300 {
		testenv.Must(t, errors.Join(put(s, "a.b.c", "k", 10_000), log.Sync()))
		log.Confirm(log.Synced(), nil)
	}
	if kept := log.Written() - log.Rewind(0); kept < Position(s.MaxSize/2) || kept > Position(s.MaxSize) {
		t.Errorf("%d bytes are kept for resending", kept)
	}
}

func FuzzRecovery(f *testing.F) {
	f.Add(segmentOf(f, "a", "b"), []byte(`{"version":1,"confirmed":16,"crc32c":1}`))
	f.Fuzz(func(t *testing.T, segment, checkpoint []byte) {
		fsys := diskWith(t, firstSegment, segment)
		testenv.Must(t, disk.WriteFile(fsys, "/spool/a.b.c/"+checkpointName, checkpoint))
		s, err := Open(Options{FS: fsys, Folder: "/spool", MaxSize: 1 << 30, Observer: &observer{}})
		if err != nil {
			if !strings.Contains(err.Error(), "format version") {
				t.Fatal(err)
			}
			return
		}
		testenv.Must(t, errors.Join(put(s, "a.b.c", "new", 1), s.Log("a.b.c").Sync()))
		if !strings.HasSuffix(keys(t, s.Log("a.b.c")), "new") {
			t.Error("damage hid a later entry")
		}
	})
}
