package tiering_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

func TestOnlySamplesThatHaveReachedTheirAgeAreTiered(t *testing.T) {
	t.Parallel()
	r := daemontest.Start(t, strings.Replace(onePartition, "partitions: 1,", "partitions: 1, tier_after: 1s,", 1))
	r.Write("flux,shot_id=1,detector=a value=1")
	r.Write(daemontest.Lines("coils", 0, 10))
	r.Eventually("a file, with no flush", func() bool { return len(coldFiles(t, r, "m.d.coils")) == 1 })
	if expectInFiles(t, r.Path("data/cold"), 10); len(coldFiles(t, r, "m.d.flux")) > 0 {
		t.Error("a topic was tiered long before its tier_after")
	}
}

func TestAFieldThatIsAddedBetweenTwoRecordsKeepsItsValues(t *testing.T) {
	t.Parallel()
	r := daemontest.Start(t, onePartition)
	r.Write("coils,k=a value=1 1")
	r.Stop()
	r.Configure(strings.Replace(onePartition, "value: {type: int64}", "value: {type: int64}, extra: {type: int64}", 1))
	r.Start()
	r.Write("coils,k=a value=2,extra=7 2")
	r.Flush()
	if values, extras := r.Column("coils", "value"), r.Column("coils", "extra"); fmt.Sprint(values) != "[1 2]" || !slices.Equal(extras, []string{"", "7"}) {
		t.Errorf("the values are %q, and the new field has %q", values, extras)
	}
}

func TestNoFileFollowsOneWhoseEndIsUnknown(t *testing.T) {
	t.Parallel()
	r := daemontest.Start(t, onePartition)
	for first := 0; first < 20; first += 10 {
		r.Write(daemontest.Lines("coils", first, first+10))
		r.Flush()
	}
	r.Stop()
	last := coldFiles(t, r, "m.d.coils")[1]
	whole, err := os.ReadFile(last)
	testenv.Must(t, err)
	testenv.Must(t, os.WriteFile(last, whole[:len(whole)/2], 0o600))
	testenv.Must(t, os.RemoveAll(r.Path("data/index")))
	r.Start()
	r.Write(daemontest.Lines("coils", 20, 30))
	if answer := r.Try("POST", "/v1/flush", ""); answer.Status < 500 || len(coldFiles(t, r, "m.d.coils")) != 2 {
		t.Errorf("a flush gave %d, and left the files %q", answer.Status, coldFiles(t, r, "m.d.coils"))
	}
	testenv.Must(t, os.WriteFile(last, whole, 0o600))
	r.Restart()
	r.Flush()
	expectInFiles(t, r.Path("data/cold"), 30)
}
