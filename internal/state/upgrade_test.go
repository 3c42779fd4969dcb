package state_test

import (
	"errors"
	"os"
	"testing"

	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/topology"
)

// layOutFirstRelease leaves a spool and a topic as the first release did: with no ledger, and no record for a stale update.
// Each update sets a of the key x to its own time. The published ones are confirmed, and the others wait.
func (r rig) layOutFirstRelease(name string, published, waiting []int64) {
	topic := topology.State.Defaults(name)
	topic.Partitions, topic.Key = 1, "k"
	topic.Fields = []topology.Field{{Name: "a", Type: topology.Int64}, {Name: "b", Type: topology.Int64}}
	testenv.Must(r.T, r.Broker.CreateTopic(name, 1, nil))
	logs, err := spool.Open(spool.Options{FS: disk.OS, Folder: r.Path("data/spool"), MaxSize: 1 << 28, Observer: deafObserver{}})
	testenv.Must(r.T, err)
	log := logs.Log(name)
	write := func(at int64) *record.State {
		update, batch := record.Update{State: record.NewState(&topic.Schema, "x")}, &spool.Batch{Log: log}
		update.Set(&topic.Fields[0], block.Bytes([]int64{at}), at)
		testenv.Must(r.T, errors.Join(batch.Add(update.Draft(topic, nil)), logs.Append(batch), log.Sync()))
		return update.State
	}
	var newest int64
	var skipped uint64
	for _, at := range published {
		reader := log.NewReader(log.Synced())
		state := write(at)
		entries, err := reader.Next()
		testenv.Must(r.T, err)
		if at < newest {
			skipped++
			continue
		}
		made := state.Record(record.Stamp{Source: entries[0].Source.String(), Numbers: entries[0].Numbers, Skipped: skipped})
		made.Topic, newest, skipped = name, at, 0
		r.produce(made)
	}
	log.Confirm(log.Synced(), nil)
	for _, at := range waiting {
		write(at)
	}
	testenv.Must(r.T, errors.Join(log.Checkpoint(), logs.Close(), os.Remove(r.Path("data/spool/proof.key"))))
}

type deafObserver struct{}

func (deafObserver) Synced(string, int)                 {}
func (deafObserver) Damaged(string, int64, bool, error) {}

func TestStaleUpdatesOfTheFirstReleaseAreNoGap(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		published, waiting []int64
		state, history     string
	}{
		"between others":         {[]int64{10, 5, 20}, nil, "x a=20", "10,20"},
		"at the end":             {[]int64{10, 5, 6}, nil, "x a=10", "10"},
		"before those that wait": {[]int64{10, 5, 6}, []int64{7, 30}, "x a=30", "7,10,30"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig{daemontest.New(t, daemontest.NewBroker(t), config)}
			r.layOutFirstRelease("m.d.plug", c.published, c.waiting)
			r.layOutFirstRelease("m.d.now", c.published, c.waiting)
			for range 2 {
				r.Restart()
				r.expectState("plug", c.state)
				r.expectState("now", c.state)
				r.expectHistory("a", c.history)
				r.Flush()
				if gaps := r.gaps(); len(gaps) > 0 {
					t.Fatalf("there are gaps: %+v", gaps)
				}
			}
		})
	}
}
