package query_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
	"github.com/ingestd/ingestd/internal/kafka"
)

const leastMemory = "limits: {memory: 128MiB}\n"

// Each flush leaves a run that overlaps all the others, and together they are more than a read may hold.
func TestRunsThatAllOverlapComeInTimeOrder(t *testing.T) {
	t.Parallel()
	const runs, rows = 12, 60_000
	r := daemontest.Start(t, leastMemory+daemontest.Config)
	for run := range runs {
		var lines []byte
		for at := run; at < runs*rows; at += runs {
			lines = fmt.Appendf(lines, "coils,k=a value=%d %[1]d\n", at)
		}
		if r.Write(string(lines)); run < runs-2 {
			r.Flush()
		}
	}
	r.ExpectValues("coils", 0, runs*rows)
}

func TestManyKeysComeInTheirOrderAndEachIsFound(t *testing.T) {
	t.Parallel()
	const keys = 5000
	r := daemontest.Start(t, leastMemory+daemontest.Config)
	var lines []byte
	for _, n := range rand.New(rand.NewPCG(1, 2)).Perm(keys) {
		lines = fmt.Appendf(lines, "coils,k=k%04d value=%[1]d 1\n", n)
	}
	r.Write(string(lines))
	check := func() {
		r.ExpectValues("coils", 0, keys)
		r.ExpectValues("coils?key=k12*", 1200, 1300)
		for n := 0; n < keys; n += 511 {
			r.ExpectValues(fmt.Sprintf("coils?key=k%04d", n), n, n+1)
		}
	}
	check()
	r.Flush()
	check()
	r.Restart()
	check()
}

// Samples that name their shot and samples that get it by time go to different partitions, in which their runs are numbered alike.
func TestRunsOfOneSeriesInTwoPartitionsAreBothRead(t *testing.T) {
	t.Parallel()
	r := daemontest.Start(t, "topics: {m.d.flux: {class: measurement, key: shot_id, aliases: [flux], partitions: 8, fields: {value: {type: int64}}}}\n")
	r.Call("PUT", "/v1/shots/m/1", `{"start": 1000000000, "end": 2000000000}`)
	r.Call("PUT", "/v1/shots/m/2", `{"start": "now"}`)
	var lines []byte
	for n := 0; n < 100; n += 2 {
		lines = fmt.Appendf(lines, "flux,shot_id=1 value=%d %d\nflux value=%d %d\n", n, second+n, n+1, second+n+1)
	}
	r.Write(string(lines))
	r.Flush()
	if files, _ := filepath.Glob(r.Path("data/cold/m.d.flux/*/*")); len(files) != 2 {
		t.Fatalf("the samples are in %q", files)
	}
	r.ExpectValues("flux?shot=1&from=1000000010", 10, 100)
}

func TestAnIndexThatHasLostASeriesIsMadeAgain(t *testing.T) {
	t.Parallel()
	r := startWithFiles(t, 3)
	r.ExpectValues("coils", 0, 300)
	r.Stop()
	journal := r.Path(fmt.Sprintf("data/index/m.d.coils/p%d.index", kafka.PartitionOf("a", 2)))
	text, err := os.ReadFile(journal)
	testenv.Must(t, err)
	testenv.Must(t, os.WriteFile(journal, bytes.Replace(text, []byte(`["a"]`+"\n"), []byte(`["b"]`+"\n"), 1), 0o600))
	testenv.Must(t, os.Remove(coilFile(r, 0)))
	r.Start()
	r.ExpectValues("coils?from=100", 100, 300)
}

func TestAReportOnMoreSeriesThanOneReadHoldsIsMadeInParts(t *testing.T) {
	t.Parallel()
	const shots, series = 9, 5000
	r := daemontest.Start(t, leastMemory+daemontest.Config)
	for shot := 1; shot <= shots; shot++ {
		r.Call("PUT", fmt.Sprint("/v1/shots/m/", shot), fmt.Sprintf(`{"start": %d, "end": %d}`, shot*second, shot*second+10))
		var lines []byte
		for key := range series {
			lines = fmt.Appendf(lines, "coils,k=k%d value=1 %d\n", key, shot*second)
		}
		r.Write(string(lines))
	}
	r.Flush()
	// The daemon judges the last shot by itself too, and a report may have to come again meanwhile.
	answer := daemontest.Answer{Status: http.StatusServiceUnavailable}
	for try := 0; try < 20 && answer.Status == http.StatusServiceUnavailable; try++ {
		time.Sleep(time.Duration(min(try, 1)) * time.Second)
		answer = r.Try("GET", fmt.Sprint("/v1/shots/m/", shots), "")
	}
	var report struct{ Series []struct{ Count int } }
	if err := json.Unmarshal([]byte(answer.Body), &report); err != nil || len(report.Series) != series {
		t.Errorf("the report has %d series: %d %.200s", len(report.Series), answer.Status, answer.Body)
	}
}

func TestEachShotGetsItsPreviousSamplesThoughASeriesBeganLate(t *testing.T) {
	t.Parallel()
	r := daemontest.Start(t, "topics: {m.d.coils: {class: measurement, key: k, aliases: [coils], partitions: 1, fields: {value: {type: int64}}}}\n")
	r.Write("coils,k=early value=100 0")
	for shot := 1; shot <= 3; shot++ {
		r.Call("PUT", fmt.Sprint("/v1/shots/m/", shot), fmt.Sprintf(`{"start": %d, "end": %d}`, shot*second, shot*second+10))
		r.Write(fmt.Sprintf("coils,k=a value=%d %d", shot, shot*second-1))
		r.Flush()
	}
	r.Write(fmt.Sprint("coils,k=late value=200 ", 3*second-1))
	r.Flush()
	if got := strings.Join(r.Column("coils?shot=1..3&previous", "value"), " "); got != "1 100 2 100 3 100 200" {
		t.Errorf("got %s", got)
	}
}

func TestTooManyPatternsAreRefused(t *testing.T) {
	t.Parallel()
	var patterns []byte
	for n := range 1001 {
		patterns = fmt.Appendf(patterns, "&key=*%d", n)
	}
	daemontest.Start(t, daemontest.Config).Refused("GET", coils+"?format=csv"+string(patterns), "", http.StatusBadRequest, "1000 patterns")
}

func TestOneShotIsFoundInAFileOfManyRuns(t *testing.T) {
	t.Parallel()
	const keys = 1200
	r := daemontest.Start(t, "topics: {m.d.coils: {class: measurement, key: k, aliases: [coils], partitions: 1, fields: {value: {type: int64}}}}\n")
	var lines []byte
	for n := range keys {
		lines = fmt.Appendf(lines, "coils,k=k%04d value=%[1]d %[1]d\n", n)
	}
	r.Write(fmt.Sprintf("%scoils,k=k9999,shot_id=1 value=520 5000", lines))
	r.Flush()
	r.Call("PUT", "/v1/shots/m/1", `{"start": 500, "end": 520}`)
	r.ExpectValues("coils?shot=1", 500, 521)
	r.ExpectValues("coils?from=511&to=1025", 511, 1025)
	r.ExpectValues("coils?key=k0003&from=2000&previous", 3, 4)
}
