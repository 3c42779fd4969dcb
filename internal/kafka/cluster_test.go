package kafka_test

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/brokertest"
)

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never came true that %s", what)
		}
	}
}

func TestAnotherClusterIsRefusedUntilItIsAdopted(t *testing.T) {
	t.Parallel()
	bookmarks := jsonfile.Folder(t.TempDir())
	connect := func(b *brokertest.Broker) (*brokertest.Broker, *kafka.Identity) {
		identity, err := kafka.LoadIdentity(bookmarks)
		testenv.Must(t, err)
		return brokertest.Connect(t, kafka.Options{Brokers: b.Fake.ListenAddrs(), Identity: identity}), identity
	}
	first, identity := connect(brokertest.Start(t, kfake.ClusterID(kafka.EmbeddedPrefix+"-first")))
	overview, err := first.Overview(t.Context())
	testenv.Must(t, err)
	expect(t, "the first cluster to answer", identity.ID(), kafka.EmbeddedPrefix+"-first")
	expect(t, "embedded", overview.Embedded, true)

	second, identity := connect(brokertest.Start(t, kfake.ClusterID("second"), kfake.SeedTopics(1, "t")))
	if _, err := second.Partitions(t.Context(), "t"); !errors.Is(err, kafka.ErrOtherCluster) {
		t.Fatalf("another cluster gave %v", err)
	}
	id, err := second.ID(t.Context())
	testenv.Must(t, errors.Join(err, identity.Set(id)))
	expect(t, "partitions after the adoption", len(second.Topic("t")), 1)
	identity, _ = kafka.LoadIdentity(bookmarks)
	expect(t, "the identity after a restart", identity.ID(), "second")
}

func TestTopicsAreDescribedAsTheyAre(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, kfake.NumBrokers(3))
	b.AddTopic("t", 3, "max.message.bytes", "5000")
	b.Produce("t", brokertest.Records(2, "a", "b", "c")...)
	b.DropBefore("t", 2, 1)

	overview, err := b.Overview(t.Context(), "t", "absent")
	testenv.Must(t, err)
	expect(t, "existing", overview.Existing(), []string{"t"})
	expect(t, "brokers and partitions", []int{overview.Brokers, overview.Topics["t"].Partitions}, []int{3, 3})
	expect(t, "absent", kafka.Absent(overview.Topics["absent"].Err), true)
	expect(t, "limits", []int{b.BatchLimit(t.Context(), "t", 7), b.BatchLimit(t.Context(), "absent", 7)}, []int{5000, 7})
	if err := b.Create(t.Context(), []kafka.NewTopic{{Name: "t", Partitions: 1, Replication: 1}})["t"]; !errors.Is(err, kerr.TopicAlreadyExists) {
		t.Errorf("a second creation gave %v", err)
	}

	var seen []kafka.Partition
	watched := brokertest.Connect(t, kafka.Options{Brokers: b.Fake.ListenAddrs(), Saw: func(p *kafka.Partition) { seen = append(seen, *p) }})
	partitions := watched.Topic("t")
	expect(t, "start and end", []int64{seen[2].Start, seen[2].End}, []int64{1, 3})
	later, err := b.OffsetsAt(t.Context(), partitions, time.Now().Add(time.Hour))
	testenv.Must(t, err)
	expect(t, "offsets in an hour", later, []int64{0, 0, 3})
	b.Produce("t", brokertest.Records(1, "a")...)
	earlier, err := b.OffsetAt(t.Context(), &b.Topic("t")[1], time.Now().Add(-time.Hour))
	testenv.Must(t, err)
	expect(t, "the offset an hour ago", earlier, 0)
}

func TestAScanKeepsToItsBounds(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	b.AddTopic("t", 1)
	b.Produce("t", brokertest.Records(0, "a", "b", "c")...)
	partition := &b.Topic("t")[0]
	b.Produce("t", brokertest.Records(0, "after the end")...)
	scan := func(from int64, stopAt string) (values string, next int64, err error) {
		next, err = b.Scan(t.Context(), partition, from, func(r *kgo.Record) error {
			if string(r.Value) == stopAt {
				return kafka.ErrStop
			}
			values += string(r.Value)
			return nil
		})
		return values, next, err
	}
	expect(t, "from within a batch", fmt.Sprintln(scan(1, "")), "bc 3 <nil>\n")
	expect(t, "stopped", fmt.Sprintln(scan(0, "c")), "ab 2 <nil>\n")
	first, err := b.First(t.Context(), partition, 2)
	testenv.Must(t, err)
	expect(t, "the first from 2", string(first.Value), "c")
	b.DropBefore("t", 0, 2)
	if _, _, err := scan(0, ""); !errors.Is(err, kerr.OffsetOutOfRange) {
		t.Errorf("a scan of dropped records gave %v", err)
	}
}

func TestFirstNoticesAnotherRecordAtTheSameOffset(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	for _, values := range [][]string{{"a", "b"}, {"a", "c"}} {
		b.AddTopic("t", 1)
		b.Produce("t", kgo.StringRecord(values[0]), kgo.StringRecord(values[1]))
		for range 2 {
			for offset, want := range values {
				first, err := b.First(t.Context(), &b.Topic("t")[0], int64(offset))
				testenv.Must(t, err)
				expect(t, "the record", string(first.Value), want)
			}
		}
		_, err := b.Admin.DeleteTopic(t.Context(), "t")
		testenv.Must(t, err)
	}
}

func TestAFollowerSeesOnlyWhatIsNew(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	b.AddTopic("t", 2)
	b.Produce("t", brokertest.Records(1, "old")...)
	follower, err := b.Follow(t.Context(), map[string]int{"t": 2, "absent": 1})
	testenv.Must(t, err)
	defer follower.Close()
	b.Produce("t", brokertest.Records(1, "new")...)
	var records []*kgo.Record
	for len(records) == 0 {
		records, err = follower.Next(t.Context())
		testenv.Must(t, err)
	}
	expect(t, "the first record", string(records[0].Value), "new")
}

func TestMembersShareThePartitions(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	b.AddTopic("t", 2)
	join := func() *kafka.Member {
		member, err := b.Join("group", []string{"t"})
		testenv.Must(t, err)
		return member
	}
	one, other := join(), join()
	defer one.Leave()
	eventually(t, "each partition has one owner, and each member one partition", func() bool {
		return one.Owns("t", 0) != other.Owns("t", 0) && one.Owns("t", 1) != other.Owns("t", 1) && one.Owns("t", 0) != one.Owns("t", 1)
	})
	other.Leave()
	eventually(t, "the member that is left owns both", func() bool { return one.Owns("t", 0) && one.Owns("t", 1) })
	expect(t, "outside any group", (*kafka.Member)(nil).Owns("t", 0), true)
}

func TestALoginNeedsItsPassword(t *testing.T) {
	t.Parallel()
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		t.Run(mechanism, func(t *testing.T) {
			t.Parallel()
			b := brokertest.Start(t, kfake.EnableSASL(), kfake.Superuser(mechanism, "daq", "right"))
			for password, accepted := range map[string]bool{"right": true, "wrong": false} {
				login, err := kafka.Login{Mechanism: mechanism, User: "daq", Password: password}.SASL()
				testenv.Must(t, err)
				_, err = brokertest.Connect(t, kafka.Options{Brokers: b.Fake.ListenAddrs(), SASL: login}).Overview(t.Context())
				expect(t, "the login with the password "+password, err == nil, accepted)
			}
		})
	}
	if _, err := (kafka.Login{Mechanism: "plane"}).SASL(); err == nil || !strings.Contains(err.Error(), `"plain"`) {
		t.Errorf("a misspelled mechanism gave %v", err)
	}
}

func TestPartitionsAreListedThroughAChangeOfLeader(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	b.AddTopic("t", 1)
	b.Produce("t", brokertest.Records(0, "a", "b")...)
	b.Fake.ControlKey(kmsg.ListOffsets.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) { // which answers once
		response := request.ResponseKind().(*kmsg.ListOffsetsResponse)
		response.Topics = []kmsg.ListOffsetsResponseTopic{
			{Topic: "t", Partitions: []kmsg.ListOffsetsResponseTopicPartition{{ErrorCode: kerr.NotLeaderForPartition.Code}}},
		}
		return response, nil, true
	})
	partitions, err := b.Partitions(t.Context(), "t")
	testenv.Must(t, err)
	expect(t, "the end", partitions[0].End, 2)
}
