package migrate_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

// declare returns a line of config for a topic with history.
func declare(class, name, aliases string) string {
	return fmt.Sprintf("  %s: {class: %s, key: k, aliases: [%s], partitions: 1, tier_after: 1h, fields: {value: {type: int64}}}\n", name, class, aliases)
}

// reloadWith puts other topics beside the usual ones.
func (s site) reloadWith(topics string) {
	s.T.Helper()
	s.Configure(withTopics(topics))
	s.Reload(s.T.Context())
	if problem := s.Problem("reload"); problem != "" {
		s.T.Fatal(problem)
	}
}

func (s site) store(topic string, from, to int) {
	s.Write(daemontest.Lines(topic, from, to))
	s.Flush()
}

func (s site) readArchive(topic string) daemontest.Outcome {
	return daemontest.Command(s.T, "read", topic, "--archive", s.Path("data/cold"))
}

func (s site) expectArchived(topic string, samples int) {
	s.T.Helper()
	outcome := s.readArchive(topic)
	expectSuccess(s.T, outcome, "value")
	if got := len(daemontest.Column(s.T, outcome.Stdout, "value")); got != samples {
		s.T.Errorf("the archive alone has %d samples of %s, want %d", got, topic, samples)
	}
}

func TestASecondRenameHidesNoHistory(t *testing.T) {
	t.Parallel()
	for _, class := range []string{"measurement", "state"} {
		t.Run(class, func(t *testing.T) {
			const remedy = "put m.d.a in the aliases of m.d.c"
			s := startSite(t, withTopics(declare(class, "m.d.a", "")))
			s.store("m.d.a", 0, 100)
			s.reloadWith(declare(class, "m.d.b", "m.d.a"))
			s.store("m.d.b", 100, 200)
			s.reloadWith(declare(class, "m.d.c", "m.d.b"))
			s.store("m.d.c", 200, 300)
			for range 2 {
				expectFailure(t, s.Command("read", "m.d.c"), remedy)
				s.AwaitProblem(remedy)
				s.ExpectValues("m.d.c?from=1970-01-01T00:00:00.0000001Z", 100, 300)
				s.ExpectValues("m.d.c?allow_partial=true", 100, 300)
				s.Restart()
			}
			s.expectArchived("m.d.c", 300)
			s.expectArchived("m.d.a", 300)

			s.reloadWith(declare(class, "m.d.c", "m.d.b, m.d.a"))
			s.ExpectValues("m.d.c", 0, 300)
			s.AwaitWell()
		})
	}
}

func TestADroppedAliasHidesNoHistory(t *testing.T) {
	const remedy = "put m.d.a in the aliases of m.d.b"
	s := startSite(t, withTopics(declare("measurement", "m.d.a", "")))
	s.Refused(http.MethodPost, "/write", `m.d.a,k=a value="text" 1`, http.StatusBadRequest, "")
	s.store("m.d.a", 0, 100)
	s.reloadWith(declare("measurement", "m.d.b", "m.d.a, m.d.unused, other.d.unused"))
	s.store("m.d.b", 100, 200)
	s.reloadWith(declare("measurement", "m.d.b", "m.d.a, other.d.unused"))
	s.ExpectValues("m.d.b", 0, 200)
	s.AwaitWell()

	s.reloadWith(declare("measurement", "m.d.b", ""))
	s.Flush()
	expectFailure(t, s.Command("read", "m.d.b"), remedy)
	expectFailure(t, s.Command("dlq", "list", "m.d.b"), remedy)
	s.AwaitProblem(remedy)
	s.expectArchived("m.d.b", 200)

	// Once the name has been a topic of its own, it is no longer a former name.
	for _, own := range []string{declare("measurement", "m.d.a", ""), ""} {
		s.reloadWith(declare("measurement", "m.d.b", "") + own)
		s.Flush()
		s.ExpectValues("m.d.b", 100, 200)
		s.AwaitWell()
		s.expectArchived("m.d.a", 100)
		s.expectArchived("m.d.b", 100)
	}
}

func TestARenameDoesNotPartSamplesFromTheirShots(t *testing.T) {
	const reason, sample = "belong to the shots of m and not of n", " value=1 1740830401000000000"
	s := startSite(t, withTopics(declare("measurement", "m.d.a", "")))
	s.Call(http.MethodPut, "/v1/shots/m/7", `{"start": "2025-03-01T12:00:00Z", "end": "2025-03-01T12:00:05Z"}`)
	s.Write("m.d.a,k=a" + sample)
	s.Flush()

	s.reloadWith(strings.Replace(declare("measurement", "m.d.b", "m.d.a"), "key: k", "key: coil", 1))
	if shots := s.Column("m.d.b", "shot_id"); !slices.Equal(shots, []string{"7"}) {
		t.Errorf("under another key, the shots are %q", shots)
	}
	s.Write("m.d.b,coil=b" + sample)
	expectFailure(t, s.Command("read", "m.d.b"), "one side of the change")

	s.reloadWith(declare("measurement", "n.d.a", "m.d.a"))
	s.store("n.d.a", 0, 100)
	expectFailure(t, s.Command("read", "n.d.a"), reason)
	expectFailure(t, s.readArchive("n.d.a"), reason)
	s.AwaitProblem(reason)
	s.ExpectValues("n.d.a?to=2000-01-01T00:00:00Z", 0, 100)
}

func TestTheCurrentStateOutlivesItsAliases(t *testing.T) {
	s := startSite(t, withTopics(declare("state", "m.d.a", "")))
	s.Write("m.d.a,k=old value=42i 1")
	for _, topic := range []string{declare("state", "m.d.b", "m.d.a"), declare("state", "m.d.c", "m.d.b"), declare("state", "m.d.c", "")} {
		s.Flush()
		s.stopAndForget()
		s.Configure(withTopics(topic))
		s.Start()
	}
	expectSuccess(t, s.Command("state", "m.d.c", "old"), "42")
}
