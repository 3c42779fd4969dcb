package demo_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/cli/demo"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

func TestPruningLeavesADaemonThatIsWell(t *testing.T) {
	r := daemontest.Start(t, daemontest.Config)
	fire := func(id string, from int) {
		r.Write(strings.ReplaceAll(daemontest.Lines("coils", from, from+10), "k=a", "k=a,shot_id="+id))
		r.Call("PUT", "/v1/shots/m/"+id, `{"start": "now", "end": "now"}`)
		r.Flush()
	}
	prune := func(size int64, wantFiles int) {
		t.Helper()
		testenv.Must(t, demo.Prune(t.Context(), r.URL(), r.Path("data/cold"), size))
		if files, _ := filepath.Glob(r.Path("data/cold/m.d.coils/*/*.parquet")); len(files) != wantFiles {
			t.Fatalf("the files are %q, want %d", files, wantFiles)
		}
	}
	fire("1", 0)
	fire("2", 10)
	fire("3", 20)
	prune(1<<20, 3)
	prune(1, 1)
	fire("4", 30)
	prune(1, 1)
	fire("5", 40)
	for range 2 {
		r.AwaitWell()
		r.ExpectValues("coils", 30, 50)
		if report := r.Call("GET", "/v1/shots/m/5", ""); !strings.Contains(report, `"verdict":"whole","feeds"`) {
			t.Errorf("the last shot is %s", report)
		}
		r.Restart()
	}
}
