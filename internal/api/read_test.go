package api_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

func (s *site) expectValues(path, want string) {
	s.T.Helper()
	if got := strings.Join(s.Column(path, "value"), " "); got != want {
		s.T.Errorf("%s has the values %.300q, want %.300q", path, got, want)
	}
}

func TestSamplesOfOneTimeAreAllKeptInTheirOrder(t *testing.T) {
	s := startSite(t, "")
	for value := range 4 {
		s.Write(fmt.Sprintf("coils,k=a value=%d 5\ncoils,k=a value=-1 1", value))
		if value == 1 {
			s.Flush()
		}
	}
	s.expectValues("coils", "-1 -1 -1 -1 0 1 2 3")
}

func TestPreviousIsEachSeriesLastSampleBeforeTheWindow(t *testing.T) {
	s := startSite(t, "  m.d.flux: {class: measurement, key: shot_id, partitions: 1, fields: {value: {type: int64}}}\n")
	for _, sample := range []struct {
		key string
		at  int
	}{{"old", 1}, {"busy", 2}, {"busy", 3}, {"old", 4}, {"busy", 9}, {"busy", 10}, {"new", 11}} {
		s.Write(fmt.Sprintf("plug,k=%s value=%d %[2]d\nm.d.flux,shot_id=%[1]s value=%[2]d %[2]d", sample.key, sample.at))
		if sample.at < 9 {
			s.Flush()
		}
	}
	for range 2 { // from both tiers, and then from the cold store alone
		s.expectValues("plug?from=10&previous=true", "9 10 11 4")
		s.expectValues("plug?from=3&to=3&previous=true&key=busy", "2")
		s.expectValues("m.d.flux?shot=busy&from=10&previous=true", "9 10")
		s.Flush()
	}
}

func TestPointsKeepTheExtremesOfEveryField(t *testing.T) {
	s := startSite(t, "  m.d.pair: {class: measurement, key: k, fields: {x: {type: float64}, y: {type: float64}, note: {type: string}}}\n")
	var rows []map[string]any
	for n := range 100 {
		rows = append(rows, map[string]any{"k": "a", "time": n, "x": 0})
	}
	rows[7]["x"], rows[8]["x"], rows[70]["y"] = 9, "NaN", -9
	body, err := json.Marshal(rows)
	testenv.Must(t, err)
	s.Call(http.MethodPost, "/v1/samples/m.d.pair", string(body))
	if got, want := s.times("m.d.pair?points=6"), []int64{0, 7, 70, 99}; !slices.Equal(got, want) {
		t.Errorf("the points have the times %d, want %d", got, want)
	}
}

func TestAPreviousSampleTakesOnlyOneOfThePoints(t *testing.T) {
	s := startSite(t, "")
	s.Write(daemontest.Lines("coils", 1, 2))
	var lines strings.Builder
	for n := range 1000 {
		fmt.Fprintf(&lines, "coils,k=a value=%d %d\n", n%7, 1_000_000_000+n)
	}
	s.Write(lines.String())
	if times := s.times("coils?from=1000000000&previous=true&points=51"); len(times) <= 40 || len(times) > 51 || times[0] != 1 {
		t.Errorf("the points have the times %d", times)
	}
}

func TestManySlowSeriesInManyFilesComeSeriesBySeries(t *testing.T) {
	const series, steps = 5000, 12
	s := startSite(t, "")
	for step := range steps {
		s.Flush() // so the last step stays in Kafka
		var lines strings.Builder
		for n := range series {
			fmt.Fprintf(&lines, "coils,k=c%04d value=%d %d\n", n, step, step)
		}
		s.Write(lines.String())
	}
	result := s.Call(http.MethodGet, "/v1/samples/coils?from=1&previous=true", "")
	keys, values := daemontest.Column(t, result, "k"), daemontest.Column(t, result, "value")
	if len(keys) != series*steps {
		t.Fatalf("the read has %d rows, want %d", len(keys), series*steps)
	}
	for row := range keys {
		if keys[row] != fmt.Sprintf("c%04d", row/steps) || values[row] != strconv.Itoa(row%steps) {
			t.Fatalf("row %d has the key %s and the value %s", row, keys[row], values[row])
		}
	}
}

func TestShotsArePagedFromOneThatTheSearchLeavesOut(t *testing.T) {
	s := startSite(t, "")
	for _, id := range []string{"1", "2", "3"} {
		s.Call(http.MethodPut, "/v1/shots/m/"+id, `{"start": "now", "end": "now"}`)
	}
	var listed []struct {
		ID string `json:"shot_id"`
	}
	if s.Get("/v1/shots/m?shot=1&shot=3&last=5&before=2", &listed); len(listed) != 1 || listed[0].ID != "1" {
		t.Errorf("the shots before 2 are %v", listed)
	}
	s.Refused(http.MethodGet, "/v1/shots/m?last=5&before=4", "", http.StatusNotFound, `no shot \"4\"`)
}
