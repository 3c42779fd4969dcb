package chain

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/topology"
)

var otherSigner = &Signer{Key: ed25519.NewKeyFromSeed(slices.Repeat([]byte{1}, ed25519.SeedSize))}

// site is an audit log, a fake broker and an archive. The test does the publisher's work.
type site struct {
	*testing.T
	*Keeper
	folder    string
	topics    *topology.Topology
	published spool.Position
	stop      func()
}

type quietObserver struct{}

func (quietObserver) Synced(string, int)                 {}
func (quietObserver) Damaged(string, int64, bool, error) {}

func newSite(t *testing.T) *site {
	t.Parallel()
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, topic))
	testenv.Must(t, err)
	t.Cleanup(broker.Close)
	cluster, err := kafka.Connect(kafka.Options{Brokers: broker.ListenAddrs(), Compression: "none"})
	testenv.Must(t, err)
	t.Cleanup(cluster.Close)
	s := &site{T: t, Keeper: &Keeper{KeeperOptions: KeeperOptions{Cluster: cluster}}, folder: t.TempDir(), topics: topology.New(), stop: func() {}}
	testenv.Must(t, s.topics.Add(topology.Audit.Defaults(topic)))
	s.restart()
	return s
}

func (s *site) path(name string) string { return filepath.Join(s.folder, name) }

func (s *site) restart() {
	s.stop()
	logs, err := spool.Open(spool.Options{FS: disk.OS, Folder: s.path("spool"), MaxSize: 64 << 20, Observer: quietObserver{}})
	testenv.Must(s, err)
	cold, err := archive.Open(archive.Options{
		Store: coldstore.NewFolder(disk.OS, s.path("cold"), "test"), IndexFolder: s.path("index"), Memory: jsonfile.Folder(s.path("archive")),
	})
	testenv.Must(s, err)
	ctx, cancel := context.WithCancel(context.Background())
	var syncing sync.WaitGroup
	syncing.Go(func() { _ = logs.Log(topic).KeepSynced(ctx) })
	s.stop = sync.OnceFunc(func() {
		cancel()
		syncing.Wait()
		testenv.Must(s, errors.Join(logs.Close(), cold.Close()))
	})
	s.Cleanup(s.stop)
	audit := &Audit{Spool: logs, Bookmarks: jsonfile.Folder(s.path("bookmarks"))}
	testenv.Must(s, audit.Recall(s.topics))
	s.Keeper = NewKeeper(KeeperOptions{Cluster: s.Cluster, Archive: cold, Audit: audit, Signer: signer, Keys: &Keyring{Archive: cold, Own: Trust(signer.Public())}})
}

// add appends audit records, and publishes them with the keeper's key.
func (s *site) add(count int) (records []*kgo.Record) {
	for i := range count {
		_, err := s.Audit.Append(s.Context(), topic, "k", fmt.Appendf(nil, `{"n":%d}`, i), Claims{Principal: "ann"}, false)
		testenv.Must(s, err)
	}
	log := s.Audit.Spool.Log(topic)
	for reader := log.NewReader(s.published); reader.Position() < log.Synced(); {
		entries, err := reader.Next()
		testenv.Must(s, err)
		for _, entry := range entries {
			var headers map[string]string
			testenv.Must(s, json.Unmarshal(entry.Meta, &headers))
			link := kgo.RecordHeader{Key: LinkHeader, Value: []byte(headers[LinkHeader])}
			r := &kgo.Record{Key: slices.Clone(entry.Key), Value: slices.Clone(entry.Value), Headers: []kgo.RecordHeader{link}}
			_ = signer.Sign(topic, r)
			records = append(records, r)
		}
	}
	s.produce(records)
	s.published = log.Synced()
	log.Confirm(s.published, nil)
	return records
}

func (s *site) produce(records []*kgo.Record) {
	partitions, err := s.Cluster.Partitions(s.Context(), topic)
	testenv.Must(s, err)
	producer, err := s.Cluster.NewProducer(s.Context(), partitions, kafka.DefaultBatchLimit)
	testenv.Must(s, err)
	defer producer.Close()
	round := producer.NewRound()
	for _, r := range records {
		round.Add(r)
	}
	producer.Seal(round)
	testenv.Must(s, producer.Send(s.Context(), round))
}

// rewrite does what an administrator of Kafka could do: it replaces the topic with other records.
func (s *site) rewrite(partitions int32, records []*kgo.Record) {
	_, err := s.Cluster.Admin.DeleteTopic(s.Context(), topic)
	testenv.Must(s, err)
	_, err = s.Cluster.Admin.CreateTopic(s.Context(), partitions, 1, nil, topic)
	testenv.Must(s, err)
	s.produce(records)
}

func (s *site) keepHeads() error { return s.Keep(s.Context(), s.topics, 0) }

func (s *site) heads() []string {
	names, err := filepath.Glob(s.path("cold/" + topic + "/heads/*"))
	testenv.Must(s, err)
	return names
}

func (s *site) verify() *Report {
	report, err := Verify(s.Context(), s.Cluster, s.Archive.Store, Trust(signer.Public()), topic, false)
	testenv.Must(s, err)
	return report
}

func (s *site) wantSound(records, chains, uncovered, heads int) {
	s.Helper()
	got := s.verify()
	if got.Records != records || got.Chains != chains || got.Uncovered != uncovered || len(got.Problems) > 0 || len(s.heads()) != heads {
		s.Errorf("got %+v and %d heads; want %d records in %d chains, %d uncovered and %d heads", got, len(s.heads()), records, chains, uncovered, heads)
	}
}

func (s *site) wantOneProblem(finding string) {
	s.Helper()
	if problems := s.verify().Problems; len(problems) != 1 || !strings.Contains(problems[0], finding) {
		s.Errorf("got the problems %q, want one with %q", problems, finding)
	}
}

func TestAHeadIsWrittenOnlyWhenAChainHasGrown(t *testing.T) {
	s := newSite(t)
	testenv.Must(t, s.keepHeads())
	s.add(3)
	s.wantSound(3, 1, 3, 0)
	testenv.Must(t, errors.Join(s.keepHeads(), s.keepHeads()))
	s.wantSound(3, 1, 0, 1)
	s.restart()
	testenv.Must(t, s.keepHeads())
	s.add(2)
	s.wantSound(5, 2, 2, 1)
	testenv.Must(t, s.keepHeads())
	s.wantSound(5, 2, 0, 2)
}

func TestANewRunCitesTheLastRecordOfTheRunBefore(t *testing.T) {
	for _, from := range []string{"the spool", "the bookmark"} {
		t.Run(from, func(t *testing.T) {
			s := newSite(t)
			last, err := Trust(signer.Public()).Check(topic, s.add(3)[2])
			testenv.Must(t, err)
			if from == "the bookmark" {
				testenv.Must(t, s.Audit.Save())
				s.stop()
				testenv.Must(t, os.RemoveAll(s.path("spool")))
				s.published = 0
			}
			s.restart()
			link, err := ReadLink(s.add(1)[0])
			if err != nil || link.Position != 0 || link.Chain == last.Chain || link.Follows == nil || *link.Follows != last.Ref {
				t.Errorf("got %+v and %v, want a new chain that follows %+v", link, err, last.Ref)
			}
		})
	}
}

func TestEachKindOfTamperingWithATopicIsNamed(t *testing.T) {
	s := newSite(t)
	first := s.add(4)
	s.restart()
	second := s.add(4)
	testenv.Must(t, s.keepHeads())
	whole := slices.Concat(first, second)
	altered := func(change func(*kgo.Record)) []*kgo.Record {
		changed := *whole[1]
		changed.Headers = slices.Clone(changed.Headers)
		change(&changed)
		return slices.Replace(slices.Clone(whole), 1, 2, &changed)
	}
	signed := func(by *Signer, topic string, tip Tip) []*kgo.Record {
		link, _ := tip.Next(topic, "k", []byte("{}"), Claims{})
		r := &kgo.Record{Key: []byte("k"), Value: []byte("{}"), Headers: []kgo.RecordHeader{{Key: LinkHeader, Value: link}}}
		_ = by.Sign(topic, r)
		return []*kgo.Record{r}
	}
	start, err := Trust(signer.Public()).Check(topic, whole[0])
	testenv.Must(t, err)
	fork := signed(signer, topic, Tip{Last: &start.Ref, continues: true})
	backdated := strings.Replace(record.Header(whole[1], LinkHeader), `"time":"2`, `"time":"1`, 1)

	for _, c := range []struct {
		finding string
		records []*kgo.Record
	}{
		{"offset 1: changed", altered(func(r *kgo.Record) { r.Value = []byte("{}") })},
		{"offset 1: changed", altered(func(r *kgo.Record) { r.Key = []byte("another") })},
		{"offset 1: changed", altered(func(r *kgo.Record) { r.Headers[0].Value = []byte(backdated) })},
		{"offset 1: changed: it is not the record that offset 2 follows", slices.Concat(whole[:1], fork, whole[2:])},
		{"removed: position 0 of", whole[1:]},
		{"removed: position 1 of", slices.Concat(whole[:1], whole[2:])},
		{"removed: positions 1 to 2 of", slices.Concat(whole[:1], whole[3:])},
		{"of which nothing is left", second},
		{"the tail is cut", whole[:7]},
		{"offset 1: inserted", slices.Concat(whole[:1], []*kgo.Record{{Value: []byte("{}")}}, whole[1:])},
		{"offset 8: inserted: offset 1 is position 1", slices.Concat(whole, fork)},
		{"offset 8: inserted: it is signed by no trusted key", slices.Concat(whole, signed(otherSigner, topic, Tip{}))},
		{"offset 2: reordered", slices.Concat(whole[:1], whole[2:3], whole[1:2], whole[3:])},
		{"reordered", slices.Concat(second, first)},
		{"offset 8: copied: it repeats offset 1", slices.Concat(whole, whole[1:2])},
		{"copied: it was signed for m.commands", slices.Concat(whole, signed(signer, "m.commands", Tip{}))},
	} {
		s.rewrite(1, c.records)
		s.wantOneProblem(c.finding)
	}
	s.rewrite(2, whole)
	s.wantOneProblem("2 partitions")
	s.rewrite(1, whole)
	s.wantSound(8, 2, 0, 1)
}

func TestAHeadThatWasTamperedWithIsNamed(t *testing.T) {
	s := newSite(t)
	s.add(2)
	testenv.Must(t, s.keepHeads())
	name := s.heads()[0]
	sound, err := os.ReadFile(name)
	testenv.Must(t, err)
	_, strangers := newHeadFile(otherSigner, topic, nil)
	_, misplaced := newHeadFile(signer, "m.commands", nil)
	for _, c := range [][2]string{
		{strings.Replace(string(sound), `position\":1`, `position\":0`, 1), "not a head that a trusted key signed"},
		{string(strangers), "not a head that a trusted key signed"},
		{"", "not a head that a trusted key signed"},
		{string(misplaced), "it was signed for m.commands"},
	} {
		testenv.Must(t, os.WriteFile(name, []byte(c[0]), 0o600))
		s.wantOneProblem(c[1])
		s.wantOneProblem(filepath.Base(name))
	}
}

func TestAHeadNeverVouchesForAStrangersRecord(t *testing.T) {
	s := newSite(t)
	own := s.add(1)
	link, _ := new(Tip).Next(topic, "", nil, Claims{})
	forged := &kgo.Record{Headers: []kgo.RecordHeader{{Key: LinkHeader, Value: link}}}
	_ = otherSigner.Sign(topic, forged)
	s.produce([]*kgo.Record{forged})
	testenv.Must(t, s.keepHeads())
	s.rewrite(1, own)
	s.wantSound(1, 1, 0, 1)
}

// This daemon has never seen a Parquet file, as one that runs only a gate never does.
func TestNoHeadIsWrittenIntoAnEmptyMountPointOrAnotherArchive(t *testing.T) {
	s := newSite(t)
	s.add(2)
	testenv.Must(t, s.keepHeads())
	testenv.Must(t, errors.Join(os.Rename(s.path("cold"), s.path("unmounted")), os.Mkdir(s.path("cold"), 0o700)))
	s.restart()
	s.add(1)
	wantAway := func(files int) {
		t.Helper()
		err := s.keepHeads()
		if found, _ := os.ReadDir(s.path("cold")); !errors.Is(err, archive.ErrAway) || len(found) != files {
			t.Fatalf("got %v, and the store now has %v", err, found)
		}
	}
	wantAway(0)
	testenv.Must(t, os.WriteFile(s.path("cold/"+coldstore.IDName), []byte("another"), 0o600))
	wantAway(1)

	testenv.Must(t, errors.Join(os.RemoveAll(s.path("cold")), os.Rename(s.path("unmounted"), s.path("cold"))))
	testenv.Must(t, s.keepHeads())
	s.wantSound(3, 2, 0, 2)
}

func TestAnAdoptedArchiveGetsAHeadForEveryChain(t *testing.T) {
	s := newSite(t)
	s.add(2)
	testenv.Must(t, s.keepHeads())
	s.restart()
	testenv.Must(t, os.RemoveAll(s.path("cold")))
	testenv.Must(t, s.Archive.Adopt(t.Context(), func(string, []spool.Claim) error { return nil }))
	s.add(1)
	testenv.Must(t, s.keepHeads())
	s.wantSound(3, 2, 0, 1)
}
