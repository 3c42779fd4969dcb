package replay_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/ingest/replay"
)

const (
	coils = "  m.d.coils: {class: measurement, key: k, partitions: 1, fields: {value: {type: int64}}}\n"
	later = "  m.d.later: {class: measurement, key: k, partitions: 1, fields: {value: {type: int64}}}\n"
	// lenient is coils, once it takes the tag that makes dead letters of the lines of tagged.
	lenient = "  m.d.coils: {class: measurement, key: k, partitions: 1, ignore: [rack], fields: {value: {type: int64}}}\n"
	people  = `
principals:
  admin: {role: [operator, sender], token: the-token-of-the-admin}
  scope: {role: sender, topics: [%s], token: the-token-of-the-scope}
`
)

func configOf(parts ...string) string { return "topics:\n" + strings.Join(parts, "") }

func tagged(topic string, from, to int) string {
	return strings.ReplaceAll(daemontest.Lines(topic, from, to), ",k=a", ",k=a,rack=3")
}

func refuse(r *daemontest.Rig, lines string) {
	r.T.Helper()
	r.Refused(http.MethodPost, "/write", lines, http.StatusBadRequest, "partial write")
}

func restartWith(r *daemontest.Rig, parts ...string) {
	r.Configure(configOf(parts...))
	r.Restart()
}

// expectReplay replays a queue, with a path such as "unrouted/replay", and checks the counts.
func expectReplay(r *daemontest.Rig, path string, want replay.Result) {
	r.T.Helper()
	var got replay.Result
	testenv.Must(r.T, json.Unmarshal([]byte(r.Call(http.MethodPost, "/v1/dlq/"+path, "")), &got))
	if strings.Contains(got.HeldBecause, want.HeldBecause) {
		got.HeldBecause = want.HeldBecause
	}
	if got != want {
		r.T.Errorf("%s gave %+v, want %+v", path, got, want)
	}
}

func expectListed(r *daemontest.Rig, queue string, count, replayed int) {
	r.T.Helper()
	var listing deadletter.Listing
	r.Get("/v1/dlq/"+queue, &listing)
	if len(listing.Reasons) != 1 || listing.Reasons[0].Count != count || listing.Reasons[0].Replayed != replayed {
		r.T.Errorf("%s lists %+v, want %d letters of which %d were replayed", queue, listing.Reasons, count, replayed)
	}
}

func TestAReplayHasTheRightsOfTheSender(t *testing.T) {
	t.Parallel()
	narrow := fmt.Sprintf(people, "m.d.coils")
	r := daemontest.Start(t, configOf(coils, narrow))
	r.Token = "the-token-of-the-scope"
	refuse(r, daemontest.Lines("m.d.later", 1, 3))
	r.Token = "the-token-of-the-admin"
	refuse(r, daemontest.Lines("m.d.later", 0, 1))
	if listed := r.Command("dlq", "list", "unrouted"); strings.Count(listed.Stdout, " scope ") != 2 {
		t.Errorf("the listing does not show the sender: %+v", listed)
	}
	expectReplay(r, "unrouted/replay", replay.Result{Replayed: 3, Refused: 3}) // the new letters keep their senders

	restartWith(r, coils, later, narrow)
	expectReplay(r, "unrouted/replay?sender=admin", replay.Result{Replayed: 1, Held: 2, HeldBecause: "scope, may not write to m.d.later"})
	r.ExpectValues("m.d.later", 0, 1)
	if replayed := r.Command("dlq", "replay", "unrouted"); !strings.Contains(replayed.Stdout, "Held 2 for a later replay") {
		t.Errorf("the command says %+v", replayed)
	}

	restartWith(r, coils, later, fmt.Sprintf(people, `"m.>"`))
	expectReplay(r, "unrouted/replay", replay.Result{Replayed: 2})
	r.ExpectValues("m.d.later", 0, 3)
}

func TestAnUnroutedLetterWithNoSenderNeedsOneNamed(t *testing.T) {
	t.Parallel()
	r := daemontest.Start(t, configOf(coils))
	refuse(r, daemontest.Lines("m.d.later", 0, 2)+tagged("m.d.coils", 0, 2))
	restartWith(r, lenient, later, fmt.Sprintf(people, "m.d.coils"))
	r.Token = "the-token-of-the-admin"
	expectReplay(r, "m.d.coils/replay", replay.Result{Replayed: 2})
	expectReplay(r, "unrouted/replay", replay.Result{Held: 2, HeldBecause: "--sender NAME"})
	expectReplay(r, "unrouted/replay?sender=scope", replay.Result{Held: 2, HeldBecause: "may not write"})
	r.Refused(http.MethodPost, "/v1/dlq/unrouted/replay?sender=nobody", "", http.StatusBadRequest, "no principal named")
	if replayed := r.Command("dlq", "replay", "unrouted", "--sender", "admin"); !strings.HasPrefix(replayed.Stdout, "Replayed 2,") {
		t.Errorf("the command says %+v", replayed)
	}
	r.ExpectValues("m.d.later", 0, 2)
}

func TestLettersAreReadOnceFromBothTiersAndUnderFormerNames(t *testing.T) {
	t.Parallel()
	r := daemontest.Start(t, configOf(coils))
	refuse(r, tagged("m.d.coils", 0, 1500))
	r.Flush()
	refuse(r, tagged("m.d.coils", 1500, 1510))
	expectListed(r, "m.d.coils", 1510, 0)

	renamed := "  m.d.renamed: {class: measurement, key: k, partitions: 1, aliases: [m.d.coils], %sfields: {value: {type: int64}}}\n"
	restartWith(r, fmt.Sprintf(renamed, ""))
	refuse(r, tagged("m.d.renamed", 1510, 1520))
	restartWith(r, fmt.Sprintf(renamed, "ignore: [rack], "))
	expectReplay(r, "m.d.renamed/replay", replay.Result{Replayed: 1520})
	r.Flush()
	expectReplay(r, "m.d.renamed/replay", replay.Result{})
	expectListed(r, "m.d.renamed", 1520, 1520)
	r.ExpectValues("m.d.renamed", 0, 1520)
}

func TestARestoredDaemonReplaysOnlyWhatWasNotReplayed(t *testing.T) {
	t.Parallel()
	r := daemontest.Start(t, configOf(coils))
	refuse(r, tagged("m.d.coils", 0, 3)+daemontest.Lines("m.d.later", 0, 4))
	restartWith(r, lenient)
	expectReplay(r, "m.d.coils/replay", replay.Result{Replayed: 3})
	r.Flush()
	r.Stop()

	restored := daemontest.New(t, daemontest.NewBroker(t), configOf(lenient, later))
	testenv.Must(t, os.CopyFS(restored.Path("data/cold"), os.DirFS(r.Path("data/cold"))))
	restored.Start()
	expectReplay(restored, "m.d.coils/replay", replay.Result{})
	expectReplay(restored, "unrouted/replay", replay.Result{Replayed: 4})
	restored.ExpectValues("m.d.coils", 0, 3)
	restored.ExpectValues("m.d.later", 0, 4)
}

func TestAQueueThatIsOutOfReachIsNoEmptyQueue(t *testing.T) {
	t.Parallel()
	r := daemontest.Start(t, configOf(coils))
	refuse(r, tagged("m.d.coils", 0, 3))
	r.Flush()
	refuse(r, tagged("m.d.coils", 3, 5))
	restartWith(r, lenient)

	testenv.Must(t, os.Rename(r.Path("data/cold"), r.Path("unmounted")))
	r.Refused(http.MethodGet, "/v1/dlq/m.d.coils", "", http.StatusServiceUnavailable, "are in the cold store")
	r.Refused(http.MethodPost, "/v1/dlq/m.d.coils/replay", "", http.StatusServiceUnavailable, `"incomplete":true`)
	testenv.Must(t, os.Rename(r.Path("unmounted"), r.Path("data/cold")))
	expectListed(r, "m.d.coils", 5, 0)

	r.Broker.Stop()
	r.Refused(http.MethodGet, "/v1/dlq/m.d.coils", "", http.StatusServiceUnavailable, "are in Kafka")
	if partial := r.Command("dlq", "replay", "m.d.coils", "--allow-partial"); !strings.HasPrefix(partial.Stdout, "Replayed 3,") || !strings.Contains(partial.Stderr, "are in Kafka") {
		t.Errorf("the command says %+v", partial)
	}
}

func TestLettersThatKafkaLostAreNotPassedOverInSilence(t *testing.T) {
	t.Parallel()
	r := daemontest.Start(t, configOf(coils))
	refuse(r, tagged("m.d.coils", 0, 3))
	r.AwaitPublished()
	r.Stop()
	r.ForgetSpool()
	r.Broker.Wipe()
	r.Start()
	r.Refused(http.MethodGet, "/v1/dlq/m.d.coils", "", http.StatusConflict, "Kafka")
}

func TestLettersAreTieredWellWithinTheRetentionThatIsSet(t *testing.T) {
	t.Parallel()
	r := daemontest.Start(t, configOf(coils, "dead_letters: {retention: 4s}\n"))
	refuse(r, tagged("m.d.coils", 0, 3)+daemontest.Lines("m.d.later", 0, 2))
	for _, queue := range []string{"dlq.m.d.coils", "dlq.unrouted"} {
		r.Eventually(queue+" has a cold file", func() bool {
			found := false
			_ = filepath.WalkDir(r.Path("data/cold/"+queue), func(path string, _ fs.DirEntry, _ error) error { // the folder may not exist yet
				found = found || strings.HasSuffix(path, ".parquet")
				return nil
			})
			return found
		})
	}
	expectListed(r, "m.d.coils", 3, 0)
	expectListed(r, "unrouted", 2, 0)
}
