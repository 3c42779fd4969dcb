package state_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

// fill leaves the state "x a=1 b=2; y a=3", and a key that is deleted.
func (r rig) fill(topic string) {
	r.update(topic, "x a=1 10", "x b=2 20", "y a=3 30", "gone a=4 40")
	r.remove(topic, "gone")
}

const filled = "x a=1 b=2; y a=3"

func TestANewHostGetsTheStateFromACopyOfTheColdStore(t *testing.T) {
	onBothTopics(t, func(old rig, topic string) {
		old.fill(topic)
		old.Flush()
		r := old.newHost()
		r.Start()
		r.expectState(topic, filled)
		r.awaitConsumed("m.d."+topic, filled)
		r.update(topic, "x a=5 15")
		r.expectState(topic, "x a=5 b=2; y a=3")
		r.expectWhole()
		if topic == "plug" {
			r.expectHistory("a", "4,1,5,1,3")
		}
	})
}

func TestAnUpdateOnANewHostIsMergedWithTheRestoredState(t *testing.T) {
	old := start(t)
	old.fill("plug")
	old.Flush()
	r := old.newHost()
	r.Start()
	r.update("plug", "x b=0 5", "x a=6 60")
	r.expectState("plug", "x a=6 b=2; y a=3")
	r.awaitConsumed("m.d.plug", "x a=6 b=2; y a=3")
}

func TestADaemonSavesTheStateWhenItStops(t *testing.T) {
	old := start(t)
	old.fill("now")
	old.fill("plug")
	old.StopUnhurried()
	r := old.newHost()
	r.Start()
	r.expectState("now", filled)
	r.expectState("plug", filled)
	r.AwaitProblem("gap in m.d.plug") // its history was not tiered
	if answer := r.Try(http.MethodGet, "/v1/samples/plug", ""); answer.Status < http.StatusBadRequest {
		t.Errorf("the history gave %d %s", answer.Status, answer.Body)
	}
}

func TestStateIsSavedAfterItsTierAfterWithNoFlush(t *testing.T) {
	t.Parallel()
	old := rig{daemontest.Start(t, strings.Replace(config, "tier_after: 1h", "tier_after: 1s", 1))}
	old.fill("plug")
	old.Eventually("a state file", func() bool { return len(old.stateFiles("m.d.plug")) > 0 })
}

func TestAnEmptiedClusterGetsTheSavedStateAgain(t *testing.T) {
	onBothTopics(t, func(r rig, topic string) {
		r.fill(topic)
		r.Flush()
		r.update(topic, "y b=5 50")
		r.Flush()
		r.Stop()
		r.ForgetSpool()
		r.Broker.Wipe()
		r.Start()
		r.awaitState(topic, "x a=1 b=2; y a=3 b=5")
		r.awaitConsumed("m.d."+topic, "x a=1 b=2; y a=3 b=5")
		r.expectWhole()
	})
}

func TestARolledBackClusterBringsBackNoOldStateAndNoDeletedKey(t *testing.T) {
	onBothTopics(t, func(r rig, topic string) {
		r.update(topic, "x a=1 10", "y a=2 10")
		r.Flush()
		r.Stop()
		backup := r.Broker.Backup()
		r.Start()
		r.update(topic, "x a=3 20")
		r.remove(topic, "y")
		r.Flush()
		r.Stop()
		r.ForgetSpool()
		r.Broker.RollBack(backup)
		r.Start()
		r.awaitState(topic, "x a=3")
		r.awaitConsumed("m.d."+topic, "x a=3")
		r.expectWhole()
	})
}

func TestARunningDaemonHealsAnEmptiedClusterFromItsMemory(t *testing.T) {
	r := start(t)
	r.fill("now")
	r.expectState("now", filled)
	r.Eventually("the end of the spool's grace", func() bool { return r.Metric("ingestd_spool_size_bytes") == 0 })
	r.Broker.Wipe()
	r.awaitState("now", filled)
	r.awaitConsumed("m.d.now", filled)
	r.expectWhole()
}

func TestUpdatesThatKafkaLostComeBackFromTheSpool(t *testing.T) {
	t.Parallel()
	r := rig{daemontest.Start(t, strings.Replace(config, "grace: 1s", "grace: 1h", 1))}
	r.update("plug", "x a=1 1")
	r.AwaitPublished()
	backup := r.Broker.Backup()
	r.update("plug", "y a=2 2", "x b=3 3", "z a=4 4")
	r.AwaitPublished()
	r.Broker.RollBack(backup)
	r.update("plug", "z a=5 5")
	r.awaitState("plug", "x a=1 b=3; y a=2; z a=5")
	r.expectWhole()
	r.awaitConsumed("m.d.plug", "x a=1 b=3; y a=2; z a=5")
	r.expectHistory("a", "1,1,2,4,5")
}

func TestStateThatIsReallyLostFailsTheReadsThatItTouches(t *testing.T) {
	onBothTopics(t, func(r rig, topic string) {
		r.update(topic, "x a=1 10", "y a=2 10")
		r.save()
		r.update(topic, "y a=3 20")
		r.stopUnsaved()
		r.Broker.Wipe()
		for range 2 { // the loss outlasts a restart
			r.Restart()
			r.awaitRefusal(topic, "not in Kafka or the saved state")
			r.awaitRefusal(topic+"/y", "not in Kafka or the saved state")
			r.Call(http.MethodGet, "/v1/state/"+topic+"/x", "")
			r.expectState(topic+"?allow_partial=true", "x a=1; y a=2")
			r.AwaitProblem("gap in m.d." + topic)
			if gaps := r.gaps(); len(gaps) != 1 || gaps[0].Samples != 1 || strings.Join(gaps[0].Keys, ",") != "y" {
				r.T.Fatalf("the gaps are %+v", gaps)
			}
		}
		if whole := r.Command("state", topic); whole.Code != 1 || whole.Stdout != "" {
			r.T.Errorf("state gave %+v", whole)
		}
		if part := r.Command("state", topic, "--allow-partial"); part.Code != 0 || !strings.Contains(part.Stderr, "not in Kafka or the saved state") {
			r.T.Errorf("state --allow-partial gave %+v", part)
		}

		r.Flush()
		host := r.newHost()
		host.Start()
		host.awaitRefusal(topic, "not in Kafka or the saved state")

		r.Call(http.MethodPost, "/v1/gaps/"+topic+"/accept", `{"why": "the broker's disk failed"}`)
		r.expectState(topic, "x a=1; y a=2")
		r.AwaitWell()
	})
}

func TestAKeyIsWholeAgainOnceEveryFieldHasANewerValue(t *testing.T) {
	r := start(t)
	r.update("now", "x a=1 10")
	r.stopUnsaved()
	r.Broker.Wipe()
	r.Start()
	r.awaitRefusal("now/x", "not in Kafka or the saved state")
	r.update("now", "x b=2")
	r.awaitRefusal("now/x", "not in Kafka or the saved state")
	r.update("now", "x a=3")
	r.expectState("now", "x a=3 b=2")
}

func TestANewHostKnowsOfUpdatesThatItsCopyLacks(t *testing.T) {
	onBothTopics(t, func(old rig, topic string) {
		old.update(topic, "x a=1 10")
		old.save()
		old.update(topic, "x a=2 20")
		old.stopUnsaved()
		r := old.newHost()
		r.Start()
		r.awaitRefusal(topic, "not in Kafka or the saved state")
		r.AwaitProblem("gap in m.d." + topic)
		r.expectState(topic+"?allow_partial=true", "x a=1")
	})
}

func TestAnotherClusterFailsReadsUntilItIsAdopted(t *testing.T) {
	onBothTopics(t, func(r rig, topic string) {
		r.fill(topic)
		r.Flush()
		r.Stop()
		r.ForgetSpool()
		r.Broker.Replace()
		r.Start()
		r.awaitRefusal(topic, "another Kafka cluster")
		r.update(topic, "x a=5 50")
		r.Call(http.MethodPost, "/v1/adopt/kafka", "")
		r.awaitState(topic, "x a=5 b=2; y a=3")
		r.awaitConsumed("m.d."+topic, "x a=5 b=2; y a=3")
		r.expectWhole()
	})
}

func TestWhileKafkaIsAwayOnlyKeysWithWaitingUpdatesFail(t *testing.T) {
	r := start(t)
	r.fill("plug")
	r.Flush()
	r.Broker.Stop()
	r.AwaitProblem("kafka")
	r.expectState("plug", filled)
	r.update("plug", "x a=0 5", "x b=5 50")
	for range 2 {
		r.awaitRefusal("plug", "wait in the spool")
		r.Call(http.MethodGet, "/v1/state/plug/y", "")
		r.Restart()
	}
	r.Broker.Start()
	r.awaitState("plug", "x a=1 b=5; y a=3")
	r.expectWhole()
}

func (r rig) stateFiles(topic string) []string {
	files, err := filepath.Glob(r.Path("data/cold/" + topic + "/state/*.jsonl.zst"))
	testenv.Must(r.T, err)
	return files
}

func TestAColdStoreThatIsAwayMattersOnlyIfKafkaLacksState(t *testing.T) {
	r := start(t)
	r.fill("now")
	r.Flush()
	r.Stop()
	r.ForgetSpool()
	testenv.Must(t, os.Rename(r.Path("data/cold"), r.Path("unmounted")))
	r.Start()
	r.expectState("now", filled)

	r.Stop()
	r.Broker.Wipe()
	r.Start()
	r.awaitRefusal("now", "the saved state is needed")
	r.update("now", "x a=5 50")
	r.Stop()
	testenv.Must(t, os.RemoveAll(r.Path("data/cold")))
	testenv.Must(t, os.Rename(r.Path("unmounted"), r.Path("data/cold")))
	r.Start()
	r.awaitState("now", "x a=5 b=2; y a=3")
	r.expectWhole()
}

func TestADamagedStateFileIsNamed(t *testing.T) {
	old := start(t)
	old.fill("now")
	old.Flush()
	r := old.newHost()
	files := r.stateFiles("m.d.now")
	testenv.Must(t, os.Truncate(files[len(files)-1], 40))
	r.Start()
	r.awaitRefusal("now", filepath.Base(files[len(files)-1]))
	r.AwaitProblem(filepath.Base(files[len(files)-1]))
}

func TestAMissingStateFileIsNotTakenForNoState(t *testing.T) {
	r := start(t)
	r.fill("now")
	r.Flush()
	r.Stop()
	r.ForgetSpool()
	testenv.Must(t, os.RemoveAll(r.Path("data/cold/m.d.now/state")))
	r.Broker.Wipe()
	r.Start()
	r.awaitRefusal("now", "lacks m.d.now/state/0000000000.jsonl.zst")
	r.Call(http.MethodPost, "/v1/adopt/archive", "")
	r.awaitRefusal("now", "not in Kafka or the saved state")
	r.AwaitProblem("gap in m.d.now")
}

func TestARenamedTopicKeepsItsState(t *testing.T) {
	onBothTopics(t, func(r rig, topic string) {
		r.fill(topic)
		r.Flush()
		r.update(topic, "y b=5 50")
		r.stopUnsaved()
		r.Broker.Start()
		renamed := strings.NewReplacer("m.d."+topic+":", "m.d.renamed:", "["+topic+"]", "["+topic+", m.d."+topic+"]").Replace(config)
		r.Configure(renamed)
		r.Start()
		r.expectState("m.d.renamed", "x a=1 b=2; y a=3 b=5")
		r.update(topic, "x a=6 60")
		r.remove(topic, "y")
		r.expectState("m.d."+topic, "x a=6 b=2")
		r.expectWhole()
		r.awaitConsumed("m.d.renamed", "x a=6 b=2")
		r.Restart()
		r.expectState("m.d.renamed", "x a=6 b=2")

		host := r.newHost()
		host.Configure(renamed)
		host.Start()
		host.expectState("m.d.renamed", "x a=6 b=2")
		host.expectWhole()
	})
}

func TestShotsComeBackOnAnEmptiedClusterAndOnANewHost(t *testing.T) {
	r := start(t)
	r.Call(http.MethodPut, "/v1/shots/m/1", `{"start": "2025-03-01T12:00:00Z", "trigger": "2025-03-01T12:00:01Z", "end": "2025-03-01T12:00:02Z"}`)
	r.Flush()
	tiered := r.Call(http.MethodGet, "/v1/state/m.shots/1", "")
	expectShots := func(r rig, count int) {
		t.Helper()
		r.awaitAnswer("m.shots")
		var shots []map[string]any
		if r.Get("/v1/state/m.shots", &shots); len(shots) != count || shots[0]["trigger"] == nil || !strings.Contains(tiered, shots[0]["shot_id"].(string)) {
			t.Fatalf("the shots are %v, want %d", shots, count)
		}
		if records := r.records("m.shots"); len(records) < count {
			t.Errorf("Kafka has %d records of shots", len(records))
		}
		r.expectWhole()
	}
	host := r.newHost()
	host.Start()
	expectShots(host, 1)

	r.Call(http.MethodPut, "/v1/shots/m/2", `{"start": "2025-03-01T13:00:00Z"}`)
	r.stopUnsaved()
	r.Broker.Wipe()
	r.Start()
	expectShots(r, 2)
}

func TestADaemonThatOnlyIngestsHandsItsLossesToOneThatTiers(t *testing.T) {
	t.Parallel()
	broker := daemontest.NewBroker(t)
	ingester := rig{daemontest.StartOn(t, broker, "services: [ingest]"+config)}
	server := rig{daemontest.StartOn(t, broker, "services: [tier, serve]"+config)}
	ingester.update("now", "x a=1 10", "y a=2 10")
	ingester.Flush()
	server.Stop()
	ingester.update("now", "y a=3 20")
	ingester.stopUnsaved()
	broker.Wipe()
	server.Start()
	ingester.Start()
	server.AwaitProblem("gap in m.d.now")
	server.awaitRefusal("now/y", "not in Kafka or the saved state")
	server.expectState("now?allow_partial=true", "x a=1; y a=2")
	server.Eventually("the loss of y alone", func() bool { return server.Try(http.MethodGet, "/v1/state/now/x", "").Status == http.StatusOK })
	server.Call(http.MethodPost, "/v1/gaps/now/accept", `{"why": "the broker's disk failed"}`)
	server.awaitState("now", "x a=1; y a=2")
	ingester.AwaitWell()
}
