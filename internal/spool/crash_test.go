package spool

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/ingestd/ingestd/internal/base/disk/simdisk"
	"github.com/ingestd/ingestd/internal/base/testenv"
)

type observer struct{ damaged int64 }

func (*observer) Synced(string, int) {}

func (o *observer) Damaged(_ string, bytes int64, _ bool, _ error) { o.damaged += bytes }

// world is the senders and the broker around a spool, which outlive its crashes.
type world struct {
	t      *testing.T
	random *rand.Rand
	disk   *simdisk.Disk

	sent         map[string][]byte
	unsynced     map[string][]string
	acknowledged []string
	delivered    map[string]bool
	numbered     map[string]string
}

func (w *world) open() (*Spool, error) {
	w.unsynced = map[string][]string{}
	return Open(Options{FS: w.disk, Folder: "/data/spool", MaxSize: 32 << 10, Observer: &observer{}})
}

func (w *world) append(s *Spool, log *Log) {
	batch := &Batch{Log: log}
	var keys []string
	for range 1 + w.random.IntN(3) {
		key := fmt.Sprint(len(w.sent))
		w.sent[key], keys = bytes.Repeat([]byte(entryMagic+key), w.random.IntN(40)), append(keys, key)
		draft := Draft{Kind: Block, Partition: w.random.Int32N(2), Samples: 1 + w.random.IntN(3), Key: key, Value: w.sent[key]}
		testenv.Must(w.t, batch.Add(&draft))
	}
	if s.Append(batch) == nil {
		w.unsynced[log.Topic()] = append(w.unsynced[log.Topic()], keys...)
	}
}

func (w *world) sync(log *Log) {
	if log.Sync() == nil {
		w.acknowledged = append(w.acknowledged, w.unsynced[log.Topic()]...)
		delete(w.unsynced, log.Topic())
	}
}

func (w *world) publish(log *Log) error {
	reader := log.NewReader(log.Confirmed())
	entries, err := reader.Next()
	if err != nil {
		return err
	}
	for _, entry := range entries {
		key := string(entry.Key)
		if value, sent := w.sent[key]; !sent || !bytes.Equal(value, entry.Value) {
			w.t.Fatalf("entry %q was altered", key)
		}
		for number := entry.Numbers.From; number < entry.Numbers.To; number++ {
			id := fmt.Sprint(log.Topic(), entry.Source, entry.Partition, number)
			if other, taken := w.numbered[id]; taken && other != key {
				w.t.Fatalf("entries %s and %s share a number, so one would be dropped as a repeat", other, key)
			}
			w.numbered[id] = key
		}
		w.delivered[key] = true
	}
	log.Confirm(reader.Position(), []byte("[]"))
	return nil
}

func (w *world) live(topics []string) {
	w.disk.Live(1 + w.random.IntN(400))
	s, err := w.open()
	for step := 0; err == nil && !w.disk.Dead() && step < 500; step++ {
		switch log, action := s.Log(topics[w.random.IntN(len(topics))]), w.random.IntN(20); {
		case action < 9:
			w.append(s, log)
		case action < 15:
			w.sync(log)
		case action < 18:
			_ = w.publish(log)
		case action < 19:
			_ = log.Checkpoint()
		default:
			_ = log.Release(log.Confirmed())
		}
	}
	if w.random.IntN(3) > 0 {
		w.disk.CutPower()
	}
}

func TestAcknowledgedEntriesSurviveCrashes(t *testing.T) {
	topics, acknowledged := []string{"a.b.c", "a.b.d"}, 0
	testenv.Seeds(t, 1000, func(t *testing.T, random *rand.Rand) {
		w := &world{
			t: t, random: random, disk: simdisk.New(random),
			sent: map[string][]byte{}, delivered: map[string]bool{}, numbered: map[string]string{},
		}
		w.disk.FaultRate = []float64{0, 0.01, 0.05}[random.IntN(3)]
		for range 5 {
			w.live(topics)
		}
		w.disk.CutPower()
		w.disk.Live(-1)
		w.disk.FaultRate = 0
		s, err := w.open()
		testenv.Must(t, err)
		for _, log := range s.Logs() {
			for log.Unconfirmed() > 0 {
				testenv.Must(t, w.publish(log))
			}
		}
		for _, key := range w.acknowledged {
			if !w.delivered[key] {
				t.Fatalf("entry %s was acknowledged and lost", key)
			}
		}
		acknowledged += len(w.acknowledged)
	})
	if acknowledged == 0 {
		t.Error("nothing was ever acknowledged, so nothing was proved")
	}
}
