package migrate_test

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

// site is a daemon under test, with the checks that every kind of move shares.
type site struct{ *daemontest.Rig }

func startSite(t *testing.T, config string) site {
	t.Parallel()
	return site{daemontest.Start(t, config)}
}

// withTopics adds lines to the topics of the usual config.
func withTopics(lines string) string {
	return strings.Replace(daemontest.Config, "feeds:", lines+"\nfeeds:", 1)
}

// work leaves a shot, a state, a dead letter and the samples 0 to 99 in the cold store, and the samples 100 to 199 only in Kafka.
func (s site) work() {
	s.Call(http.MethodPut, "/v1/shots/m/7", `{"start": "2025-03-01T12:00:00Z", "end": "2025-03-01T12:00:05Z"}`)
	s.Write("plug,k=a value=42i 1\n" + daemontest.Lines("coils", 0, 100))
	s.Refused(http.MethodPost, "/write", "unknown,k=a value=1 1", http.StatusBadRequest, "unknown")
	s.Flush()
	s.Write(daemontest.Lines("coils", 100, 200))
	s.AwaitPublished()
}

// stopAndForget stops the daemon as if that were long after its last write.
func (s site) stopAndForget() {
	s.Stop()
	s.ForgetSpool()
}

// expectShotStateAndLetter checks all that work stored beside the samples.
func (s site) expectShotStateAndLetter() {
	s.T.Helper()
	var shots []struct {
		ID string `json:"shot_id"`
	}
	if s.Get("/v1/shots/m", &shots); len(shots) != 1 || shots[0].ID != "7" {
		s.T.Errorf("the shots are %v", shots)
	}
	var state struct{ Value int }
	if s.Get("/v1/state/plug/a", &state); state.Value != 42 {
		s.T.Errorf("the state is %v", state)
	}
	var letters struct{ Latest []struct{ Input string } }
	if s.Get("/v1/dlq/unrouted", &letters); len(letters.Latest) != 1 || !strings.Contains(letters.Latest[0].Input, "unknown,k=a") {
		s.T.Errorf("the dead letters are %v", letters)
	}
}

// awaitGap waits until the gaps of the coils add up to a count of samples, and checks that they stop a read.
func (s site) awaitGap(samples uint64) {
	s.T.Helper()
	s.Eventually("the gap", func() bool {
		var gaps []loss.Gap
		_ = json.Unmarshal([]byte(s.Try(http.MethodGet, "/v1/gaps/coils", "").Body), &gaps) // an error leaves none
		total := uint64(0)
		for _, gap := range gaps {
			total += gap.Samples
		}
		return total == samples
	})
	expectFailure(s.T, s.Command("read", "coils"), "were accepted but are not in Kafka or the cold store")
}

// expectSamples checks a read of the coils against the pairs of first and next number that it should have.
func (s site) expectSamples(bounds ...int) {
	s.T.Helper()
	var want []string
	for pair := range slices.Chunk(bounds, 2) {
		for n := pair[0]; n < pair[1]; n++ {
			want = append(want, strconv.Itoa(n))
		}
	}
	if got := s.Column("coils", "value"); !slices.Equal(got, want) {
		s.T.Errorf("the read has %d samples, want %d: %v", len(got), len(want), got)
	}
}

func expectSuccess(t testing.TB, outcome daemontest.Outcome, text string) {
	t.Helper()
	if outcome.Code != 0 || !strings.Contains(outcome.Stdout, text) {
		t.Fatalf("got %+v, want success with %q", outcome, text)
	}
}

func expectFailure(t testing.TB, outcome daemontest.Outcome, text string) {
	t.Helper()
	if outcome.Code == 0 || outcome.Stdout != "" || !strings.Contains(outcome.Stderr, text) {
		t.Fatalf("got %+v, want a failure with %q", outcome, text)
	}
}
