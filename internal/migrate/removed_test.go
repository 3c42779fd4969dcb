package migrate_test

import (
	"net/http"
	"testing"

	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

func TestTheLossOfARemovedTopicIsAGap(t *testing.T) {
	s := startSite(t, withTopics(declare("measurement", "m.d.a", "")))
	s.store("m.d.a", 0, 100)
	s.Write(daemontest.Lines("m.d.a", 100, 200))
	s.Refused(http.MethodPost, "/write", "unknown,k=a value=1 1", http.StatusBadRequest, "unknown")
	s.AwaitPublished()
	s.reloadWith("")
	s.AwaitProblem("undeclared topic m.d.a")
	s.stopAndForget()
	s.Broker.Replace()
	s.Start()
	s.AwaitProblem("ingestd adopt kafka")
	expectSuccess(t, s.Command("adopt", "kafka"), "now uses")
	for range 2 {
		s.AwaitProblem("ingestd gaps accept m.d.a")
		s.AwaitProblem("ingestd gaps accept dlq.unrouted")
		expectSuccess(t, s.Command("gaps"), "100 samples")
		expectSuccess(t, s.Command("gaps", "list", "m.d.a"), "100 samples")
		expectSuccess(t, s.Command("gaps", "list", "unrouted"), "1 sample")
		s.Restart()
	}
	expectFailure(t, s.Command("gaps", "accept", "m.d.never", "--why", "a slip"), "no topic is named")
	expectSuccess(t, s.Command("gaps", "accept", "m.d.a", "--why", "the broker burned"), "100 samples")
	expectSuccess(t, s.Command("gaps", "accept", "unrouted", "--why", "the broker burned"), "1 sample")
	s.AwaitWell()
	expectSuccess(t, s.Command("gaps", "list", "m.d.a"), "the broker burned")
}
