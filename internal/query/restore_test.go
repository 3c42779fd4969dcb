package query_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

// restore returns a new host with an empty broker and a copy of a stopped daemon's cold store, less the files that match some patterns.
func restore(t *testing.T, old *daemontest.Rig, without ...string) *daemontest.Rig {
	r := daemontest.New(t, daemontest.NewBroker(t), daemontest.Config)
	testenv.Must(t, os.CopyFS(r.Path("data/cold"), os.DirFS(old.Path("data/cold"))))
	for _, pattern := range without {
		files, err := filepath.Glob(r.Path("data/cold/" + pattern))
		if err != nil || len(files) == 0 {
			t.Fatalf("no file matches %s: %v", pattern, err)
		}
		for _, file := range files {
			testenv.Must(t, os.Remove(file))
		}
	}
	return r
}

// threeShots flushes after each shot, which has one sample and one update of the state.
func threeShots(t *testing.T) *daemontest.Rig {
	r := daemontest.Start(t, daemontest.Config)
	for _, id := range []string{"1", "2", "3"} {
		r.Call("PUT", "/v1/shots/m/"+id, `{"start": "`+id+`00", "trigger": "`+id+`10"}`)
		r.Write("coils,k=a value=" + id + " " + id + "20\nplug,k=" + id + " value=1")
		r.Flush()
	}
	return r
}

func expectArchiveFails(t *testing.T, r *daemontest.Rig, text string, args ...string) {
	t.Helper()
	got := daemontest.Command(t, append([]string{"read", "m.d.coils", "--archive", r.Path("data/cold")}, args...)...)
	if got.Code != 1 || got.Stdout != "" || !strings.Contains(got.Stderr, text) {
		t.Errorf("reading the archive gives %+v, and should fail with %q", got, text)
	}
}

func TestAStopPutsEveryAnnouncementInTheColdStore(t *testing.T) {
	t.Parallel()
	old := threeShots(t)
	old.Call("PUT", "/v1/shots/m/3", `{"trigger": "320"}`)
	old.StopUnhurried()

	r := restore(t, old)
	r.Start()
	if got := r.Column("coils?shot=3", "t"); len(got) != 1 || got[0] != "0.0" {
		t.Errorf("the sample at the amended trigger has the t %v", got)
	}
	r.AwaitWell()
}

func TestAnnouncementsThatABackupLacksFailTheReadsOfTheirShots(t *testing.T) {
	t.Parallel()
	old := threeShots(t)
	old.Broker.Stop()
	old.AwaitProblem("kafka")
	old.Call("PUT", "/v1/shots/m/3", `{"trigger": "320"}`)
	old.Stop()

	r := restore(t, old)
	r.Start()
	r.Refused("GET", "/v1/samples/coils?shot=3", "", 409, "gap in m.shots")
	r.Refused("GET", "/v1/shots/m", "", 409, "gap in m.shots")
	r.ExpectValues("coils?shot=1", 1, 2)
	r.AwaitProblem("gap in m.shots")

	r.Call("PUT", "/v1/shots/m/3", `{"trigger": "320"}`)
	r.ExpectValues("coils?shot=1..3", 1, 4)
	r.AwaitWell()
}

func TestAMissingFileOfShotsFailsTheReadsThatNeedShots(t *testing.T) {
	t.Parallel()
	old := threeShots(t)
	old.StopUnhurried()

	r := restore(t, old, "m.shots/p0/0000000001.parquet")
	expectArchiveFails(t, r, "m.shots/p0/0000000001.parquet", "--shot", "1..3")
	r.Start()
	r.Refused("GET", "/v1/samples/coils?shot=1..3", "", 409, "m.shots/p0/0000000001.parquet")
	r.AwaitProblem("gap in m.shots")
	r.Call("POST", "/v1/gaps/m.shots/accept", `{"why": "the backup lacks it"}`)
	r.ExpectValues("coils", 1, 4)
}

func TestABackupThatLacksItsLastFilesIsNotTakenAsWhole(t *testing.T) {
	t.Parallel()
	old := threeShots(t)
	old.StopUnhurried()

	r := restore(t, old, "m.d.coils/p*/0000000002.parquet", "m.d.plug/state/0000000002.*")
	expectArchiveFails(t, r, "lacks the file 0000000002.parquet")
	r.Start()
	r.Refused("GET", "/v1/samples/coils", "", 409, "lacks the file 0000000002.parquet")
	r.AwaitProblem("gap in m.d.plug")
	r.Refused("GET", "/v1/state/plug", "", 409, "lacks the file 0000000002.jsonl.zst")
	r.Call("POST", "/v1/gaps/coils/accept", `{"why": "the backup was broken off"}`)
	r.ExpectValues("coils", 1, 3)
}
