package migrate_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

// nameNewCluster points the config at a new, empty cluster, and returns the old one.
func (s site) nameNewCluster(config string) (old *daemontest.Broker) {
	old, s.Broker = s.Broker, daemontest.NewBroker(s.T)
	s.Configure(config)
	return old
}

func (s site) copyKafka(from *daemontest.Broker) daemontest.Outcome {
	return daemontest.Command(s.T, "copy", "kafka", "-c", s.Path("ingestd.yaml"), "--from", from.Address())
}

func TestACopiedClusterLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	for name, forget := range map[string]bool{"the spool is empty": true, "the spool sends it all again": false} {
		t.Run(name, func(t *testing.T) {
			config := strings.Replace(withTopics(auditTopic), "grace: 1s", "grace: 1h", 1)
			s := startSite(t, config)
			s.work()
			s.Call(http.MethodPost, "/v1/audit/m.audit/first", `{"note": 1}`)
			s.Write("plug,k=b value=1i 1\nplug,k=c value=2i 1")
			s.Call(http.MethodDelete, "/v1/state/plug/b", "")
			if s.Stop(); forget {
				s.ForgetSpool()
			}
			testenv.Must(t, os.Rename(s.Path("ingestd.yaml"), s.Path("old.yaml")))
			old := s.nameNewCluster(config)
			expectSuccess(t, daemontest.Command(t, "copy", "kafka", "-c", s.Path("ingestd.yaml"), "--from-config", s.Path("old.yaml")), "can be started")
			expectSuccess(t, s.copyKafka(old), "can be started")
			old.Stop()

			s.Start()
			s.Write(daemontest.Lines("coils", 200, 250))
			s.Call(http.MethodPost, "/v1/audit/m.audit/second", `{"note": 2}`)
			s.Flush()
			s.AwaitWell()
			s.expectSamples(0, 250)
			s.expectShotStateAndLetter()
			var states []struct{ K string }
			if s.Get("/v1/state/plug", &states); fmt.Sprint(states) != "[{a} {c}]" {
				t.Errorf("the keys are %v", states)
			}
			if history := s.Column("plug", "value"); !slices.Equal(history, []string{"42", "1", "2"}) {
				t.Errorf("the history is %v", history)
			}
			expectSuccess(t, daemontest.Command(t, "verify", "-c", s.Path("ingestd.yaml"), "m.audit"), "verifies")
		})
	}
}

func TestADaemonThatMetTheNewClusterFirstCanStillBeCopied(t *testing.T) {
	s := startSite(t, daemontest.Config)
	s.work()
	s.stopAndForget()
	old := s.nameNewCluster(daemontest.Config)
	s.Start()
	s.AwaitProblem("ingestd copy kafka")
	s.Write(daemontest.Lines("coils", 200, 250))
	expectFailure(t, s.copyKafka(old), "stop the daemon first")
	s.Stop()
	expectFailure(t, s.copyKafka(s.Broker), "the same cluster")
	expectFailure(t, s.copyKafka(daemontest.NewBroker(t)), "name the right one with --from")
	expectFailure(t, daemontest.Command(t, "copy", "kafka", "-c", s.Path("ingestd.yaml")), "not the folder of an embedded broker")
	expectSuccess(t, s.copyKafka(old), "m.d.coils")

	s.Start()
	s.AwaitWell()
	s.AwaitPublished()
	s.expectSamples(0, 250)
	s.Stop()
	expectFailure(t, s.copyKafka(old), "has newer records")
}

func TestASubscriptionGoesOnWhereItWas(t *testing.T) {
	var mu sync.Mutex
	var delivered []string
	held := "2"
	subscriber := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if id := r.Header.Get("Ce-Id"); id == held {
			held += " was tried"
			w.WriteHeader(http.StatusServiceUnavailable)
		} else {
			delivered = append(delivered, id)
		}
	}))
	t.Cleanup(subscriber.Close)
	config := withTopics("  lab.cryostat.cooled: {class: event, partitions: 1}") +
		fmt.Sprintf("subscriptions:\n  analysis: {pattern: lab.cryostat.cooled, url: %q, backoff: 1m}\n", subscriber.URL)
	s := startSite(t, config)
	emit := func(id string) {
		s.Call(http.MethodPost, "/v1/events", "{}", "Content-Type", "application/json",
			"Ce-Specversion", "1.0", "Ce-Type", "lab.cryostat.cooled", "Ce-Source", "plc", "Ce-Id", id)
	}
	progress := func() string {
		mu.Lock()
		defer mu.Unlock()
		return fmt.Sprint(delivered, held)
	}
	emit("1")
	emit("2")
	s.Eventually("an event that waits", func() bool { return progress() == "[1]2 was tried" })
	s.Stop()
	expectSuccess(t, s.copyKafka(s.nameNewCluster(config)), "lab.cryostat.cooled")
	s.Start()
	emit("3")
	s.Eventually("the last event", func() bool { return strings.Contains(progress(), "3") })
	if got := progress(); got != "[1 2 3]2 was tried" {
		t.Errorf("delivered %s", got)
	}
}

func TestAHostIsRestoredFromABackupAlone(t *testing.T) {
	s := startSite(t, daemontest.Config)
	s.work()
	backup := t.TempDir()
	expectSuccess(t, daemontest.Command(t, "copy", "archive", s.Path("data/cold"), backup), "the other 0 already")
	s.Stop()
	expectSuccess(t, daemontest.Command(t, "copy", "archive", s.Path("data/cold"), backup), "Copied 1 file")

	restored := site{daemontest.New(t, daemontest.NewBroker(t), daemontest.Config)}
	expectSuccess(t, daemontest.Command(t, "copy", "archive", backup, restored.Path("data/cold")), "Copied")
	restored.Start()
	restored.expectShotStateAndLetter()
	restored.awaitGap(100) // the last samples were never flushed
	expectSuccess(t, restored.Command("gaps", "accept", "coils", "--why", "the host burned"), "100 samples")
	restored.Write(daemontest.Lines("coils", 200, 250))
	restored.Flush()
	restored.AwaitWell()
	restored.expectSamples(0, 100, 200, 250)
}

func TestARestoredHostAddsWhatTheOldClusterStillHas(t *testing.T) {
	s := startSite(t, daemontest.Config)
	s.work()
	restored := site{daemontest.New(t, s.Broker, daemontest.Config)}
	expectSuccess(t, daemontest.Command(t, "copy", "archive", s.Path("data/cold"), restored.Path("data/cold")), "Copied")
	s.Write("plug,k=b value=43i 2")
	s.Flush()
	s.Stop()

	restored.Start()
	restored.Flush()
	restored.AwaitWell()
	restored.expectSamples(0, 200)
	restored.expectShotStateAndLetter()
	expectSuccess(t, restored.Command("state", "plug", "b"), "43")
}

func TestEveryHostOfAClusterCanRunTheCopy(t *testing.T) {
	s := startSite(t, daemontest.Config)
	s.work()
	second := site{daemontest.StartOn(t, s.Broker, "services: [ingest]\n"+daemontest.Config)}
	second.Write(daemontest.Lines("coils", 200, 250))
	second.AwaitPublished()
	second.stopAndForget()
	s.stopAndForget()
	old := s.nameNewCluster(daemontest.Config)
	second.Broker = s.Broker
	second.Configure("services: [ingest]\n" + daemontest.Config)
	expectSuccess(t, s.copyKafka(old), "can be started")
	expectSuccess(t, second.copyKafka(old), "can be started")

	s.Start()
	second.Start()
	second.Write(daemontest.Lines("coils", 250, 300))
	second.AwaitPublished()
	s.Flush()
	second.AwaitWell()
	s.AwaitWell()
	s.expectSamples(0, 300)
}

func TestAnArchiveIsNotCopiedIntoItselfOrIntoAnother(t *testing.T) {
	s := startSite(t, daemontest.Config)
	s.work()
	other := site{daemontest.Start(t, daemontest.Config)}
	other.work()
	cold, link := s.Path("data/cold"), s.Path("link")
	testenv.Must(t, os.Symlink(cold, link))
	for _, c := range []struct{ from, to, want string }{
		{cold, other.Path("data/cold"), "another archive"},
		{cold, link + "/backup", "one lies within the other"},
		{cold, s.Path("data"), "one lies within the other"},
		{s.Path("typo"), t.TempDir(), "not an archive"},
		{cold, "ftp://backup", "expected a folder"},
	} {
		expectFailure(t, daemontest.Command(t, "copy", "archive", c.from, c.to), c.want)
	}
}

func TestARenamedTopicKeepsItsHistoryStateAndLetters(t *testing.T) {
	s := startSite(t, daemontest.Config)
	s.work()
	s.Write("plug,k=b value=43i 2")
	s.Refused(http.MethodPost, "/write", `coils,k=a value="text" 1`, http.StatusBadRequest, "")
	s.stopAndForget()
	renamed := strings.NewReplacer(
		"m.d.coils: {class: measurement, key: k, aliases: [", "m.d.pf: {class: measurement, key: k, aliases: [m.d.coils, ",
		"m.d.plug: {class: state, key: k, aliases: [", "m.d.cell: {class: state, key: k, aliases: [m.d.plug, ",
	).Replace(daemontest.Config)
	s.Configure(renamed)
	s.Start()
	s.Write(daemontest.Lines("m.d.pf", 200, 250) + daemontest.Lines("m.d.coils", 250, 300))
	check := func() {
		t.Helper()
		s.ExpectValues("m.d.pf", 0, 300)
		s.ExpectValues("m.d.coils", 0, 300)
		s.ExpectValues("m.d.cell", 42, 44)
		s.expectShotStateAndLetter()
		expectSuccess(t, s.Command("state", "m.d.cell", "b"), "43")
		expectSuccess(t, s.Command("dlq", "list", "m.d.pf"), "text")
	}
	check()

	s.Flush()
	s.stopAndForget()
	s.Broker.Wipe()
	s.Start()
	s.AwaitWell()
	check()

	archived := func(name string) int {
		t.Helper()
		outcome := daemontest.Command(t, "read", name, "--archive", s.Path("data/cold"))
		expectSuccess(t, outcome, "value")
		return len(daemontest.Column(t, outcome.Stdout, "value"))
	}
	if got := fmt.Sprint(archived("m.d.pf"), archived("m.d.coils"), archived("m.d.cell")); got != "300 300 2" {
		t.Errorf("the archive alone has %s samples", got)
	}
}

func TestADamagedFileIsRestoredFromABackup(t *testing.T) {
	s := startSite(t, daemontest.Config)
	s.work()
	s.Flush()
	cold, backup := s.Path("data/cold"), t.TempDir()
	expectSuccess(t, daemontest.Command(t, "copy", "archive", cold, backup), "Copied")
	files, _ := filepath.Glob(cold + "/m.d.coils/*/0000000000.parquet")
	if len(files) != 1 {
		t.Fatalf("the first files are %v", files)
	}
	content, err := os.ReadFile(files[0])
	testenv.Must(t, err)
	clear(content[4:64])
	testenv.Must(t, errors.Join(os.Remove(files[0]), os.WriteFile(files[0], content, 0o600)))
	if answer := s.Try(http.MethodGet, "/v1/samples/coils", ""); answer.Status != http.StatusInternalServerError {
		t.Fatalf("the read of a damaged file got %d %.200s", answer.Status, answer.Body)
	}
	s.AwaitProblem("0000000000.parquet")

	testenv.Must(t, os.Remove(files[0]))
	expectSuccess(t, daemontest.Command(t, "copy", "archive", backup, cold), "Copied 1 file")
	s.expectSamples(0, 200)
}
