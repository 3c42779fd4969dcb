package migrate_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

const auditTopic = "  m.audit: {class: audit, key: id}"

func TestAnAdoptedClusterLeavesAGapForWhatOnlyTheOldOneHad(t *testing.T) {
	s := startSite(t, daemontest.Config)
	s.work()
	expectSuccess(t, s.Command("adopt", "kafka"), "nothing to adopt")
	s.stopAndForget()
	s.Broker.Replace()
	s.Start()
	s.AwaitProblem("another Kafka cluster")
	s.Write(daemontest.Lines("coils", 200, 250))
	expectFailure(t, s.Command("read", "coils"), "incomplete")

	expectSuccess(t, s.Command("adopt", "kafka", "--json"), `"adopted": true`)
	s.awaitGap(100)
	expectSuccess(t, s.Command("gaps", "accept", "coils", "--why", "the old broker is gone"), "100 samples")
	s.Restart()
	s.AwaitWell()
	s.expectSamples(0, 100, 200, 250)
	s.expectShotStateAndLetter()
}

func TestAnAdoptedClusterGetsWhatTheSpoolStillKeeps(t *testing.T) {
	s := startSite(t, strings.Replace(daemontest.Config, "grace: 1s", "grace: 1h", 1))
	s.work()
	s.Broker.Replace()
	s.AwaitProblem("another Kafka cluster")
	expectSuccess(t, s.Command("adopt", "kafka"), "now uses the cluster")
	s.AwaitWell()
	s.Flush()
	s.expectSamples(0, 200)
	s.expectShotStateAndLetter()
}

func TestGivingUpAChainNeedsConfirmationAndIsAudited(t *testing.T) {
	s := startSite(t, withTopics(auditTopic))
	s.Call(http.MethodPost, "/v1/audit/m.audit/first", `{"note": 1}`)
	s.Flush()
	s.stopAndForget()
	s.Broker.Replace()
	s.Start()
	s.Refused(http.MethodPost, "/v1/adopt/kafka", "", http.StatusConflict, "The records of m.audit stay in the old cluster")
	s.Refused(http.MethodPost, "/v1/adopt/kafka", `{"confirmed": true}`, http.StatusBadRequest, "confirm")
	s.AwaitProblem("another Kafka cluster")

	expectSuccess(t, s.Command("adopt", "kafka", "--yes"), "m.audit")
	s.AwaitWell()
	s.Flush()
	if records := s.Call(http.MethodGet, "/v1/records/m.audit", ""); !strings.Contains(records, "former_cluster") {
		t.Errorf("the audit does not tell of the adoption: %s", records)
	}
}

func TestOnlyAnOperatorOfEveryTopicMayAdopt(t *testing.T) {
	s := startSite(t, daemontest.Config+`
principals:
  analyst: {role: analyst, token: token-of-the-analyst}
  narrow: {role: operator, topics: ["m.d.coils"], token: token-of-the-narrow}
  operator: {role: operator, token: token-of-the-operator}
`)
	for _, path := range []string{"/v1/adopt/kafka", "/v1/adopt/archive"} {
		for token, want := range map[string]int{"": 401, "token-of-the-analyst": 403, "token-of-the-narrow": 403, "token-of-the-operator": 200} {
			s.Token = token
			if answer := s.Try(http.MethodPost, path, ""); answer.Status != want {
				t.Errorf("%s with %q: got %d %s, want %d", path, token, answer.Status, answer.Body, want)
			}
		}
	}
}

// replaceCold puts a folder in the place of the stopped daemon's cold store.
func (s site) replaceCold(folder string) {
	testenv.Must(s.T, os.RemoveAll(s.Path("data/cold")))
	testenv.Must(s.T, os.Rename(folder, s.Path("data/cold")))
}

func TestAnAdoptedEmptyStoreGetsWhatKafkaStillHolds(t *testing.T) {
	s := startSite(t, withTopics(auditTopic))
	s.Call(http.MethodPost, "/v1/audit/m.audit/first", `{"note": 1}`)
	s.work()
	expectSuccess(t, s.Command("adopt", "archive"), "nothing to adopt")
	s.stopAndForget()
	s.replaceCold(t.TempDir())
	s.Start()
	s.AwaitProblem("empty mount point")
	s.Write(daemontest.Lines("coils", 200, 250))
	if written, _ := filepath.Glob(s.Path("data/cold/m.*")); len(written) > 0 {
		t.Errorf("the store got %v before it was adopted", written)
	}

	expectSuccess(t, s.Command("adopt", "archive"), "now uses")
	s.Flush()
	s.AwaitWell()
	s.expectSamples(0, 250)
	s.expectShotStateAndLetter()
	if heads, _ := filepath.Glob(s.Path("data/cold/m.audit/heads/*")); len(heads) == 0 {
		t.Error("the new archive has no head of the audit chain")
	}
}

func TestAnAdoptedOlderCopyLeavesAGapForWhatKafkaHasDropped(t *testing.T) {
	s := startSite(t, daemontest.Config)
	s.work()
	older := daemontest.CopyFolder(t, s.Path("data/cold"))
	s.Flush()
	s.stopAndForget()
	s.Broker.Wipe()
	s.replaceCold(older)
	s.Start()
	s.AwaitProblem("older copy")
	s.Write(daemontest.Lines("coils", 200, 250))

	expectSuccess(t, s.Command("adopt", "archive"), "now uses")
	s.awaitGap(100)
	expectSuccess(t, s.Command("gaps", "accept", "coils", "--why", "the disk failed"), "100 samples")
	s.AwaitWell()
	s.expectSamples(0, 100, 200, 250)
	s.expectShotStateAndLetter()
}
