package tiering_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

var onePartition = strings.Replace(daemontest.Config, "partitions: 2", "partitions: 1", 1)

func coldFiles(t *testing.T, r *daemontest.Rig, topic string) []string {
	files, err := filepath.Glob(r.Path("data/cold/" + topic + "/p*/*.parquet"))
	testenv.Must(t, err)
	return files
}

// inFiles returns the values that a plain reader of the topic's files would find, in order.
func inFiles(t *testing.T, cold string) (values []int64) {
	store := coldstore.NewFolder(disk.OS, cold, "")
	refs, err := coldfile.List(t.Context(), store, "m.d.coils", 0, 0)
	testenv.Must(t, err)
	for _, ref := range refs {
		file, err := coldfile.Open(t.Context(), store, ref)
		testenv.Must(t, err)
		testenv.Must(t, file.Each(func(b *block.Block) error {
			values = append(values, block.View[int64](b.Columns[0].Data)...)
			return nil
		}))
		file.Close()
	}
	slices.Sort(values)
	return values
}

func expectInFiles(t *testing.T, cold string, count int) {
	t.Helper()
	values := inFiles(t, cold)
	if len(values) != count || len(slices.Compact(values)) != count {
		t.Errorf("the files have %d samples, want %d different ones", len(values), count)
	}
}

func TestARecordThatKafkaHasTwiceIsStoredOnce(t *testing.T) {
	t.Parallel()
	r := daemontest.Start(t, onePartition)
	r.Write(daemontest.Lines("coils", 0, 100))
	r.Flush()
	r.Write(daemontest.Lines("coils", 100, 200))
	r.AwaitPublished()
	client, err := kgo.NewClient(kgo.SeedBrokers(r.Broker.Address()), kgo.ConsumeTopics("m.d.coils"))
	testenv.Must(t, err)
	defer client.Close()
	var records []*kgo.Record
	for len(records) < 2 {
		records = append(records, client.PollFetches(t.Context()).Records()...)
	}
	foreign := &kgo.Record{Topic: "m.d.coils", Key: []byte("a"), Value: []byte("not ours")}
	testenv.Must(t, client.ProduceSync(t.Context(), append(records, foreign)...).FirstErr())

	r.ExpectValues("coils", 0, 200)
	r.Flush()
	expectInFiles(t, r.Path("data/cold"), 200)
	if repeats := r.Metric(`ingestd_samples_deduplicated_total{topic="m.d.coils"}`); repeats != 200 {
		t.Errorf("%v repeats were counted", repeats)
	}
	if letters := coldFiles(t, r, "dlq.m.d.coils"); len(letters) != 1 {
		t.Errorf("the foreign record left the dead letters %v", letters)
	}
}

func TestTwoWritersStoreEachSampleOnce(t *testing.T) {
	t.Parallel()
	cold, broker := t.TempDir(), daemontest.NewBroker(t)
	var writers sync.WaitGroup
	var rigs []*daemontest.Rig
	for range 2 {
		rigs = append(rigs, daemontest.StartOn(t, broker, fmt.Sprintf("cold: {url: %q}", cold)+onePartition))
	}
	for place, r := range rigs {
		writers.Go(func() {
			for round := range 10 {
				r.Write(daemontest.Lines("coils", 100*place+10*round, 100*place+10*round+10))
				r.Flush()
			}
		})
	}
	writers.Wait()
	expectInFiles(t, cold, 200)
	rigs[0].ExpectValues("coils", 0, 200)
}

func TestAStoreThatIsNotTheArchiveIsAway(t *testing.T) {
	t.Parallel()
	for name, standIn := range map[string]func(t *testing.T, older string) string{
		"an empty mount point": func(t *testing.T, _ string) string { return t.TempDir() },
		"an older copy":        func(_ *testing.T, older string) string { return older },
		"another archive": func(t *testing.T, _ string) string {
			other := daemontest.Start(t, onePartition)
			for n := range 3 {
				other.Write(daemontest.Lines("coils", n, n+1))
				other.Flush()
			}
			other.Stop()
			return other.Path("data/cold")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := daemontest.Start(t, strings.Replace(onePartition, "partitions: 1,", "partitions: 1, tier_after: 1s,", 1))
			cold := r.Path("data/cold")
			r.Write(daemontest.Lines("coils", 0, 100))
			r.Flush()
			older := daemontest.CopyFolder(t, cold)
			r.Write(daemontest.Lines("coils", 100, 200))
			r.Flush()
			r.Stop()
			r.ForgetSpool()
			r.Broker.Wipe()
			testenv.Must(t, os.Rename(cold, r.Path("real")))
			testenv.Must(t, os.Rename(standIn(t, older), cold))
			before := len(coldFiles(t, r, "m.d.coils"))

			r.Start()
			if r.Problem("adopt archive") == "" || r.Metric("ingestd_cold_away") != 1 {
				t.Errorf("the problems are %q", r.Status().Problems)
			}
			r.Write(daemontest.Lines("coils", 200, 300))
			r.Refused("GET", coils, "", 503, "cold store is away")
			r.AwaitProblem("tiering m.d.coils")
			if after := len(coldFiles(t, r, "m.d.coils")); after != before {
				t.Errorf("tiering wrote %d files to it", after-before)
			}

			testenv.Must(t, os.RemoveAll(cold))
			testenv.Must(t, os.Rename(r.Path("real"), cold))
			r.Flush()
			r.ExpectValues("coils", 0, 300)
			expectInFiles(t, cold, 300)
			r.AwaitWell()
		})
	}
}

func TestAFooterDoesNotGrowWithEveryStart(t *testing.T) {
	t.Parallel()
	r := daemontest.Start(t, onePartition)
	for n := range 3 {
		r.Write(daemontest.Lines("coils", n, n+1))
		r.Flush()
		r.Restart()
	}
	store := coldstore.NewFolder(disk.OS, r.Path("data/cold"), "")
	refs, err := coldfile.List(t.Context(), store, "m.d.coils", 0, 2)
	testenv.Must(t, err)
	file, err := coldfile.Open(t.Context(), store, refs[0])
	testenv.Must(t, err)
	defer file.Close()
	if progress, err := file.Progress(); err != nil || len(progress.Seen) != 1 {
		t.Errorf("the third footer lists the sources %v: %v", progress.Seen, err)
	}
}

func TestTheEndOfAShotTiersItWhateverTheBookmarkSaid(t *testing.T) {
	t.Parallel()
	r := daemontest.New(t, daemontest.NewBroker(t), "cold: {shot_settling: 1ms}"+onePartition)
	bookmarks := jsonfile.Folder(r.Path("data/bookmarks"))
	testenv.Must(t, bookmarks.Save("tiered.m", int64(math.MaxInt64)))
	r.Start()
	r.Call("PUT", "/v1/shots/m/1", `{"start": "now"}`)
	r.Write("coils,k=a value=1")
	r.Call("PUT", "/v1/shots/m/1", `{"end": "now"}`)
	r.Eventually("the shot's file", func() bool { return len(coldFiles(t, r, "m.d.coils")) == 1 })

	var told int64
	testenv.Must(t, bookmarks.Load("tiered.m", &told))
	if told > time.Now().UnixNano() {
		t.Errorf("the bookmark is still %d", told)
	}

	// Until an amendment is tiered too, a reader of the archive alone gets the old times.
	r.Eventually("the shot's announcements", func() bool { return len(coldFiles(t, r, "m.shots")) == 1 })
	r.Call("PUT", "/v1/shots/m/1", `{"trigger": "-1h", "amend": true}`)
	r.Eventually("the amendment's file", func() bool { return len(coldFiles(t, r, "m.shots")) == 2 })
}
