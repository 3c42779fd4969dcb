package tiering_test

import (
	"os"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
	"github.com/ingestd/ingestd/internal/kafka"
)

func TestMain(m *testing.M) { daemontest.Main(m) }

const (
	coils    = "/v1/samples/coils"
	openGaps = `ingestd_open_gap_samples{topic="m.d.coils"}`
)

func TestWhatKafkaLosesIsAGapWithNoLaterSample(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(r *daemontest.Rig, backup string){
		"an empty broker": func(r *daemontest.Rig, _ string) { r.Broker.Wipe() },
		"an older copy":   func(r *daemontest.Rig, backup string) { r.Broker.RollBack(backup) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := daemontest.Start(t, daemontest.Config)
			r.Write(daemontest.Lines("coils", 0, 2000))
			r.Flush()
			backup := r.Broker.Backup()
			r.Write(daemontest.Lines("coils", 2000, 7000))
			r.AwaitPublished()
			r.Stop()
			r.ForgetSpool()
			lose(r, backup)
			r.Start()

			r.AwaitProblem("5,000 samples")
			r.Restart()
			r.AwaitProblem("5,000 samples")
			r.Refused("GET", coils, "", 409, "5,000 samples")
			r.Write(daemontest.Lines("coils", 7000, 7010))
			r.ExpectValues("coils?to=2000", 0, 2000)
			r.ExpectValues("coils?from=7000", 7000, 7010)
			if outcome := r.Command("gaps", "list"); r.Metric(openGaps) != 5000 || !strings.Contains(outcome.Stdout, "5,000") {
				t.Errorf("the metric is %v, and the list is %+v", r.Metric(openGaps), outcome)
			}

			r.Refused("POST", "/v1/gaps/coils/accept", `{}`, 400, "reason")
			r.Call("POST", "/v1/gaps/coils/accept", `{"why": "the disk failed"}`)
			r.ExpectValues("coils?to=7000", 0, 2000)
			r.AwaitWell()
		})
	}
}

func TestWhatTheSpoolStillKeepsIsNoGap(t *testing.T) {
	t.Parallel()
	r := daemontest.Start(t, strings.Replace(daemontest.Config, "grace: 1s", "grace: 1h", 1))
	r.Write(daemontest.Lines("coils", 0, 100))
	r.Flush()
	r.Write(daemontest.Lines("coils", 100, 200))
	r.AwaitPublished()
	r.Broker.Wipe()
	r.Flush()
	r.ExpectValues("coils", 0, 200)
	r.AwaitWell()
	if gaps := r.Call("GET", "/v1/gaps", ""); gaps != "[]\n" || r.Metric(`ingestd_samples_tiered_total{topic="m.d.coils"}`) != 200 {
		t.Errorf("the gaps are %s, or samples were tiered twice", gaps)
	}
}

func TestExpiredRecordsAreAnExactGap(t *testing.T) {
	t.Parallel()
	r := daemontest.Start(t, daemontest.Config)
	r.Write(daemontest.Lines("coils", 100, 200))
	r.AwaitPublished()
	r.Stop()
	r.ForgetSpool()
	cluster, err := kafka.Connect(kafka.Options{Brokers: []string{r.Broker.Address()}})
	testenv.Must(t, err)
	defer cluster.Close()
	ends, err := cluster.Admin.ListEndOffsets(t.Context(), "m.d.coils")
	testenv.Must(t, err)
	_, err = cluster.Admin.DeleteRecords(t.Context(), ends.Offsets())
	testenv.Must(t, err)

	r.Start()
	r.Write(daemontest.Lines("coils", 0, 10))
	r.AwaitProblem("100 samples")
	r.Refused("GET", coils+"?from=150", "", 409, "100 samples")
	r.ExpectValues("coils?to=100", 0, 10)
	if gaps := r.Status().Gaps; len(gaps) != 1 {
		t.Errorf("the gaps are %+v", gaps)
	}
}

func TestACopyOfTheStoreKnowsWhatItLacks(t *testing.T) {
	t.Parallel()
	old := daemontest.Start(t, daemontest.Config)
	old.Write(daemontest.Lines("coils", 0, 100))
	old.Flush()
	old.Write(daemontest.Lines("coils", 100, 200))
	old.Stop()

	r := daemontest.New(t, daemontest.NewBroker(t), daemontest.Config)
	testenv.Must(t, os.CopyFS(r.Path("data/cold"), os.DirFS(old.Path("data/cold"))))
	r.Start()
	if r.Status().OK {
		t.Error("all is well although samples are missing")
	}
	r.Refused("GET", coils, "", 409, "100 samples")
	r.ExpectValues("coils?to=100", 0, 100)
}

func TestADaemonThatOnlyIngestsHasItsClaimsAudited(t *testing.T) {
	t.Parallel()
	ingester := daemontest.Start(t, "services: [ingest]"+daemontest.Config)
	ingester.Write(daemontest.Lines("coils", 0, 100))
	ingester.AwaitPublished()
	ingester.Stop()
	ingester.ForgetSpool()
	ingester.Broker.Wipe()

	ingester.Start()
	ingester.AwaitProblem("may be lost")
	server := daemontest.StartOn(t, ingester.Broker, "services: [tier, serve]"+daemontest.Config)
	server.AwaitProblem("100 samples")
	server.Refused("GET", coils, "", 409, "100 samples")
}

func TestAnUpgradeThatAlsoChangesTheBrokerLosesNothingInSilence(t *testing.T) {
	t.Parallel()
	for name, replaced := range map[string]bool{"the same broker": false, "another broker": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := daemontest.Start(t, daemontest.Config)
			r.Write(daemontest.Lines("coils", 0, 100))
			r.Flush()
			r.Write(daemontest.Lines("coils", 100, 200) + "plug,k=a value=1")
			r.AwaitPublished()
			r.Stop()
			r.ForgetSpool()
			// The first release kept none of these.
			for _, name := range []string{"ledger", "archive", "bookmarks", "cold/.ledgers", "cold/m.d.plug"} {
				testenv.Must(t, os.RemoveAll(r.Path("data/"+name)))
			}
			if !replaced {
				r.Start()
				r.Flush()
				r.ExpectValues("coils", 0, 200)
				r.Call("GET", "/v1/state/plug/a", "")
				r.AwaitWell()
				return
			}
			r.Broker.Replace()
			r.Start()
			r.AwaitProblem("gap in m.d.coils: at least 1 sample")
			r.AwaitProblem("gap in m.d.plug: at least 1 sample")
			r.Refused("GET", coils, "", 409, "was accepted")
			r.Refused("GET", "/v1/state/plug", "", 409, "was accepted")
		})
	}
}
