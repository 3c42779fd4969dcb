package publish

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
)

var produce = []kmsg.Key{kmsg.Produce}

func TestTheLedgerLearnsWhichOffsetsAreThisDaemons(t *testing.T) {
	r := newRig(t, 2, time.Hour, nil)
	r.write(10, 0, 1, 1)
	r.drain()
	r.produceForeign(3)
	r.write(10, 0, 1)
	r.expectAllArrived()
	r.expectAlarms(0)
	offsets, id := r.Book.Offsets(), r.partitions()[0].TopicID()
	if !offsets[1].Own(id, 0, 3) || !offsets[0].Own(id, 4, 5) || offsets[0].Own(id, 3, 5) || r.published.Load() != 50 {
		t.Errorf("the ledger has %+v, after %d samples", offsets, r.published.Load())
	}
}

func TestARefusedBatchIsHeldAndSentAgain(t *testing.T) {
	r := newRig(t, 2, time.Hour, nil)
	refusal := r.broker.Fault(kfake.Fault{Keys: produce, Partitions: []int32{1}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	r.write(10, 0, 1, 0, 1)
	r.eventually("the refusal is reported", func() bool {
		return strings.Contains(r.Health.Problem("publishing "+topicName), "TOPIC_AUTHORIZATION_FAILED")
	})
	refusal.Remove()
	if repeats := r.expectAllArrived(); repeats > 0 {
		t.Errorf("%d samples that the other partition took were sent again", repeats)
	}
	r.expectAlarms(0)
	r.eventually("the problem is cleared", func() bool { return len(r.Health.Problems()) == 0 })
}

func TestABatchWhoseAnswerIsLostArrivesOnce(t *testing.T) {
	r := newRig(t, 2, time.Hour, nil)
	lost := r.broker.Fault(kfake.Fault{Keys: produce, Err: kerr.RequestTimedOut, Count: 2})
	r.write(10, 0, 1, 0)
	if repeats := r.expectAllArrived(); repeats > 0 || lost.Hits() != 2 {
		t.Errorf("%d repeats after %d lost answers", repeats, lost.Hits())
	}
}

func TestWhatArrivedBeforeARestartIsNotSentAgain(t *testing.T) {
	r := newRig(t, 1, time.Hour, nil)
	lost := r.broker.Fault(kfake.Fault{Keys: produce, Err: kerr.RequestTimedOut, Count: -1})
	r.write(10, 0)
	r.eventually("the batch is stored", func() bool { return r.partitions()[0].End > 0 })
	r.stop()
	lost.Remove()
	r.start()
	r.write(10, 0)
	if repeats := r.expectAllArrived(); repeats > 0 || !r.Book.Offsets()[0].Own(r.partitions()[0].TopicID(), 0, 2) {
		t.Errorf("%d repeats, and the ledger has %+v", repeats, r.Book.Offsets())
	}
}

func TestARecreatedTopicGetsAllThatTheSpoolKeeps(t *testing.T) {
	r := newRig(t, 2, time.Hour, nil)
	r.write(10, 0, 1)
	r.drain()
	testenv.Must(t, errors.Join(r.broker.DeleteTopic(topicName), r.broker.CreateTopic(topicName, 2, nil)))
	r.expectAllArrived()
	r.expectAlarms(1)
}

func TestARolledBackBrokerGetsWhatItLost(t *testing.T) {
	for _, then := range []string{"silence", "more samples", "another writer's records, and more samples", "a restart"} {
		t.Run(then, func(t *testing.T) {
			r := newRig(t, 2, time.Hour, nil)
			r.write(10, 0, 1)
			r.drain()
			rollBack := r.backUpBroker()
			r.write(10, 0, 0)
			r.drain()
			if then == "a restart" {
				r.stop()
			}
			rollBack()
			switch then {
			case "a restart":
				r.start()
			case "another writer's records, and more samples":
				time.Sleep(quickestRestart) // a broker in this process can be quicker than any real one
				r.produceForeign(5)
				fallthrough
			case "more samples":
				r.write(10, 0)
			}
			r.expectAllArrived()
			r.expectAlarms(1)
			if r.rewinds.Load() != 1 {
				t.Errorf("%d rewinds", r.rewinds.Load())
			}
		})
	}
}

func TestALossAfterTheGracePeriodRaisesOneAlarmWithNoLaterSample(t *testing.T) {
	r := newRig(t, 1, 0, nil)
	rollBackAll := r.backUpBroker()
	r.write(10, 0)
	r.drain()
	rollBackHalf := r.backUpBroker()
	r.write(10, 0)
	r.eventually("the log is released", func() bool { return !r.Log.Kept() })
	r.drain()
	r.expectAlarms(0)

	rollBackHalf()
	r.eventually("the alarm is raised", func() bool {
		_, open := r.Book.Alarms()
		return open
	})
	r.stop()
	r.start()
	r.drain()
	r.expectAlarms(1)

	r.stop()
	rollBackAll()
	r.start()
	r.drain()
	r.expectAlarms(2)

	r.written = nil
	r.write(10, 0)
	r.expectAllArrived()
	r.expectAlarms(2)
}

func TestDrainWaitsForKafkaOnlyWhileTheLogKeepsSomething(t *testing.T) {
	r := newRig(t, 1, time.Hour, nil)
	testenv.Must(t, r.broker.DeleteTopic(topicName))
	testenv.Must(t, r.Drain(t.Context()))
	r.write(10, 0)
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if err := r.Drain(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("with no topic to publish to, Drain gave %v", err)
	}
}

func TestEntriesOfAPartitionThatTheTopicLacksKeepTheirOwnNumbers(t *testing.T) {
	r := newRig(t, 2, time.Hour, nil)
	r.write(10, 0, 1, 2, 3)
	if repeats := r.expectAllArrived(); repeats > 0 {
		t.Errorf("%d samples share their numbers with others", repeats)
	}
}

func TestBlocksAndSamplesAreSplitToFit(t *testing.T) {
	r := newRig(t, 1, time.Hour, map[string]string{"max.message.bytes": "4000"})
	r.write(1000, 0)
	r.writeTexts(0, "before", strings.Repeat("x", 5000), "after")
	r.expectAllArrived()
	r.expectAlarms(0)
}

func TestASampleOfWhichNoPartFitsRaisesTheAlarm(t *testing.T) {
	r := newRig(t, 1, time.Hour, map[string]string{"max.message.bytes": "600"})
	r.writeTexts(0, strings.Repeat("x", 5000))
	r.written = nil
	r.expectAllArrived()
	r.expectAlarms(1)
	if r.spool.Log(topology.DeadLetterName(topicName)).Synced() < 5000 {
		t.Error("the sample is no dead letter")
	}
}

func TestASampleThatIsInterruptedIsSentAgainFromItsFirstPart(t *testing.T) {
	r := newRig(t, 1, time.Hour, nil)
	var requests atomic.Int32
	r.broker.Fault(kfake.Fault{Keys: produce, Err: kerr.TopicAuthorizationFailed, Count: 1, When: func(kmsg.Request) bool { return requests.Add(1) == 8 }})
	r.writeTexts(0, "before")
	r.writeTexts(0, strings.Repeat("0123456789", 1<<20))
	r.writeTexts(0, "after")
	r.expectAllArrived()
	beginnings := 0
	r.records(func(each *kgo.Record) {
		if record.Header(each, "ingestd-part") == "0" {
			beginnings++
		}
	})
	if beginnings != 2 || r.published.Load() != 3 {
		t.Errorf("the sample began %d times, and %d were counted", beginnings, r.published.Load())
	}
}

func TestADocumentIsPublishedWithItsHeaders(t *testing.T) {
	r := newRig(t, 1, time.Hour, nil)
	r.append(record.JSONDraft("k", 0, []byte(`{"a":1}`), map[string]string{record.ProposalHeader: "p1"}))
	r.drain()
	var got []string
	r.records(func(each *kgo.Record) {
		got = append(got, string(each.Key), string(each.Value), record.Header(each, record.ProposalHeader))
	})
	if want := []string{"k", `{"a":1}`, "p1"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestWhatWentAheadOfAPartitionThatWasAwayIsSentOnce(t *testing.T) {
	r := newRig(t, 2, time.Hour, nil)
	r.write(1, 0, 1)
	r.drain()
	away := r.broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ListOffsets, kmsg.Produce}, Partitions: []int32{1}, Err: kerr.LeaderNotAvailable, Count: -1})
	r.stop()
	r.start()
	for i := range 40 {
		r.writeTexts(1, "b"+strings.Repeat("y", i))
		r.writeTexts(0, strings.Repeat("x", 200_000+i))
	}
	r.eventually("the other partition has all", func() bool {
		partitions, _ := r.cluster.Reachable(t.Context(), topicName)
		return len(partitions) > 0 && partitions[0].End == 41
	})
	// A fault while it catches up starts another session.
	r.broker.Fault(kfake.Fault{Keys: produce, Err: kerr.TopicAuthorizationFailed, Count: 1, When: func(kmsg.Request) bool { return r.published.Load() > 2 }})
	away.Remove()
	if repeats := r.expectAllArrived(); repeats > 0 {
		t.Errorf("%d samples were sent twice", repeats)
	}
}
