package correct_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

const commitOfShot7 = `{"shots": ["7"], "samples": 1}`

// replaceInShot7 commits a version that has one sample of that shot, and returns the version's route.
func (r rig) replaceInShot7(topic, rows string) string {
	var begun struct{ Version string }
	testenv.Must(r.T, json.Unmarshal([]byte(r.Call("POST", "/v1/versions/"+topic, "")), &begun))
	route := "/v1/versions/" + topic + "/" + begun.Version
	r.Call("POST", route+"/samples", rows)
	r.Call("POST", route+"/commit", commitOfShot7)
	return route
}

func (r rig) post(topic, rows string) { r.Call("POST", "/v1/samples/"+topic, rows) }

func inShot(shot string, at int64, value int) string {
	return fmt.Sprintf(`{"k": "a", "shot_id": %q, "time": %d, "value": %d}`, shot, at, value)
}

func TestALiveReadGivesOneVersion(t *testing.T) {
	t.Parallel()
	r, now := rig{daemontest.Start(t, config)}, time.Now().UnixNano()
	r.post("coils", inShot("7", now, 1))
	r.replaceInShot7("coils", inShot("7", now, 2))
	r.expect("coils?from=-1m&live", "value", "2")
}

func TestAVersionHasOnlyWhatWasCommitted(t *testing.T) {
	t.Parallel()
	r := rig{daemontest.Start(t, config)}
	r.post("coils", inShot("8", 1, 1))
	route := r.replaceInShot7("coils", inShot("7", 1, 2)+inShot("8", 1, 2))
	r.expect("coils?shot=8", "value", "1")
	if answer := r.Try("POST", route+"/samples", inShot("7", 2, 3)); answer.Status == http.StatusNoContent {
		t.Error("a version that is current took more samples")
	}
	r.expect("coils?shot=7", "value", "2")
}

func TestRepeatingAnOldCommitLeavesTheStateAlone(t *testing.T) {
	t.Parallel()
	r := rig{daemontest.Start(t, config)}
	first := r.replaceInShot7("fit", `{"shot_id": "7", "time": 10, "q95": 1}`)
	r.replaceInShot7("fit", `{"shot_id": "7", "time": 10, "q95": 2}`)
	r.Call("POST", first+"/commit", commitOfShot7)
	r.run("state fit 7", 0, `"q95":2.0`)
}

func TestMarkingSamplesAsBadExcusesNoLossOfALaterVersion(t *testing.T) {
	t.Parallel()
	r := rig{daemontest.Start(t, config)}
	loseFile := func(number int) {
		r.post("coils", inShot("8", 9, 9))
		r.Flush()
		r.Stop()
		r.ForgetSpool()
		r.Broker.Wipe()
		r.Start()
		testenv.Must(t, os.Remove(r.file(number)))
	}
	r.post("coils", inShot("7", 1, 1))
	r.Flush()
	loseFile(0)
	r.run("correct coils --shot 7 --bad --why lost", 0, "c1")
	r.replaceInShot7("coils", inShot("7", 1, 2))
	r.expect("coils?shot=7", "value", "2") // the first loss stays excused
	loseFile(2)
	r.run("read coils --shot 7", 1, "lacks the file")
}

func TestAnOlderStoreUnsettlesAReplacementUntilItIsSentAgain(t *testing.T) {
	t.Parallel()
	r := rig{daemontest.Start(t, config)}
	r.post("coils", inShot("7", 1, 1))
	r.Flush()
	backup := daemontest.CopyFolder(t, r.Path("data/cold"))
	for at := range int64(3) {
		r.post("coils", inShot("7", 2+at, 1))
		r.Flush()
	}
	r.replaceInShot7("coils", inShot("7", 1, 2))
	r.Stop()
	testenv.Must(t, os.RemoveAll(r.Path("data/cold")))
	testenv.Must(t, os.CopyFS(r.Path("data/cold"), os.DirFS(backup)))
	r.Start()
	r.AwaitProblem("older copy")
	r.run("adopt archive", 0, "")
	for at := range int64(5) { // so that the new files take the numbers of the old ones, and more
		r.run("read coils --shot 7", 1, "send that version again")
		r.post("coils", inShot("8", at, 9))
		r.Flush()
	}
	r.expect("coils?shot=8", "value", "9 9 9 9 9")
	r.replaceInShot7("coils", inShot("7", 1, 3))
	r.post("coils", inShot("7", 2, 4))
	r.expect("coils?shot=7", "value", "3 4")
}

func TestAVersionStandsForSamplesWhereShotsOverlap(t *testing.T) {
	t.Parallel()
	r := rig{daemontest.Start(t, "topics: {m.d.flux: {class: measurement, key: shot_id, aliases: [flux], fields: {value: {type: int64}}}}")}
	r.Call("PUT", "/v1/shots/m/7", `{"start": 1000}`)
	r.post("flux", `[{"time": 1100, "value": 1}, {"time": 1600, "value": 1}]`)
	r.Call("PUT", "/v1/shots/m/7", `{"end": 2000}`)
	r.Call("PUT", "/v1/shots/m/8", `{"start": 1500, "end": 2500}`)
	r.replaceInShot7("flux", `{"shot_id": "7", "time": 1100, "value": 2}`)
	r.expect("flux?shot=7", "value", "2")
}

func TestFilesRetiredUnderAFormerNameAreNoGap(t *testing.T) {
	t.Parallel()
	const renamed = "topics: {%s: {class: measurement, key: k, partitions: 1, aliases: [%s], fields: {value: {type: int64}}}}"
	r := rig{daemontest.Start(t, fmt.Sprintf(renamed, "m.d.old", ""))}
	for first := 0; first < 4; first += 2 {
		r.Write(daemontest.Lines("m.d.old", first, first+2))
		r.Flush()
	}
	r.Stop()
	r.Configure(fmt.Sprintf(renamed, "m.d.new", "m.d.old"))
	r.Start()
	r.run("retire m.d.new --before 2 --yes", 0, "Retired 1 file")
	r.run("gaps", 0, "no gap")
}

func TestShotsAreNamedAsAReadNamesThem(t *testing.T) {
	t.Parallel()
	r := rig{daemontest.Start(t, config)}
	r.post("coils", inShot("7", time.Now().UnixNano(), 1))
	before := time.Now().UnixNano()
	r.Call("PUT", "/v1/shots/m/8", `{"start": 1500, "end": 2500}`)
	r.run("correct coils --shift 2200000h --why x", 1, "outside the years")
	r.run("correct coils --shot 7 --to-shot last --why x", 0, "c1")
	r.expect("coils?shot=8", "value", "1")
	r.run(fmt.Sprintf("stats coils --shot 8 --t0 0 --as-of %d", before), 1, "had not been announced")
	if listed := r.Call("GET", fmt.Sprintf("/v1/shots/m?as_of=%d", before), ""); strings.Contains(listed, `"8"`) {
		t.Errorf("the shots as they were are %s", listed)
	}
	r.run("correct coils --from 2025 --bad --why x", 2, "2025-01-01")
}

func TestACorrectionOfAnOldVersionIsWarnedOfAndNoLongerListed(t *testing.T) {
	t.Parallel()
	for _, change := range []string{"--gain 10", "--shift 1ns", "--bad", "--to-shot 8"} {
		r := rig{daemontest.Start(t, config)}
		r.Call("PUT", "/v1/shots/m/8", `{"start": "2025-03-01T12:00:00Z", "end": "2025-03-01T12:01:00Z"}`)
		r.post("coils", inShot("7", 1, 1))
		r.replaceInShot7("coils", inShot("7", 1, 2))
		r.run("correct coils --shot 7 --key a --why wrong "+change, 0, "c2")
		route := r.replaceInShot7("coils", inShot("7", 1, 3))
		if outcome := r.Call("POST", route+"/commit", commitOfShot7); !strings.Contains(outcome, "was corrected by c2,") {
			t.Errorf("after %s, the commit gives %s", change, outcome)
		}
		r.expect("coils?shot=7", "value", "3")
		r.run("read coils --shot 7", 0, "corrected by c3,")
	}
}
