package api_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/api"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

// times returns those of the samples that a read gives, in nanoseconds.
func (s *site) times(path string) (times []int64) {
	for _, text := range s.Column(path, "time") {
		at, err := time.Parse(time.RFC3339Nano, text)
		testenv.Must(s.T, err)
		times = append(times, at.UnixNano())
	}
	return times
}

func TestEveryPrecisionIsAppliedAndAnUnknownOneRefused(t *testing.T) {
	s := startSite(t, "")
	var want []int64
	for name, unit := range map[string]int64{"n": 1, "ns": 1, "u": 1e3, "us": 1e3, "ms": 1e6, "s": 1e9, "m": 6e10, "h": 36e11} {
		for _, route := range []string{"/write", "/api/v2/write"} {
			s.Call(http.MethodPost, route+"?precision="+name, "coils,k=a value=1 3")
			want = append(want, 3*unit)
		}
	}
	s.Refused(http.MethodPost, "/write?precision=d", "coils,k=a value=1 3", http.StatusBadRequest, "unknown precision")
	s.Refused(http.MethodPost, "/write?precision=h", fmt.Sprint("coils,k=a value=1 ", int64(1)<<60), http.StatusBadRequest, "not valid at this precision")
	slices.Sort(want)
	if got := s.times("coils"); !slices.Equal(got, want) {
		t.Errorf("the times are %d, want %d", got, want)
	}
}

func TestALineWithNoTimeTakesItsArrival(t *testing.T) {
	s := startSite(t, "")
	before := time.Now().UnixNano()
	s.Write("coils,k=a value=1")
	after := time.Now().UnixNano()
	if got := s.times("coils"); len(got) != 1 || got[0] < before || got[0] > after {
		t.Errorf("the times are %d, want one from %d to %d", got, before, after)
	}
}

func TestABrokenGzipBodyStoresNothing(t *testing.T) {
	s := startSite(t, "")
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err := packer.Write([]byte(daemontest.Lines("coils", 0, 5000)))
	testenv.Must(t, errors.Join(err, packer.Close()))
	for _, broken := range []string{packed.String()[:packed.Len()/2], "plain text"} {
		expect(t, s.Try(http.MethodPost, "/write", broken, "Content-Encoding", "gzip"), http.StatusBadRequest, "")
	}
	s.Call(http.MethodPost, "/write", packed.String(), "Content-Encoding", "gzip")
	s.ExpectValues("coils", 0, 5000)
}

func TestTheDeclaredTypeWinsAndAValueThatItWouldChangeIsRefused(t *testing.T) {
	s := startSite(t, "  m.d.typed: {class: measurement, key: k, fields: {real: {type: float64}, small: {type: int8}, whole: {type: int64}, single: {type: float32}}}\n")
	good := []string{"real=7i", "small=7.0", "small=-128i", "whole=9007199254740993", "whole=5u", "whole=1e3", "single=0.1"}
	bad := []string{"small=7.5", "small=128i", "real=9007199254740993i", "single=16777217i", "single=1e39", `real="7"`, "real=t"}
	var lines strings.Builder
	for n, field := range slices.Concat(good, bad) {
		fmt.Fprintf(&lines, "m.d.typed,k=a %s %d\n", field, n)
	}
	var failure api.Failure
	testenv.Must(t, json.Unmarshal([]byte(s.Refused(http.MethodPost, "/write", lines.String(), http.StatusBadRequest, "").Body), &failure))
	if len(failure.Refusals) != len(bad) {
		t.Fatalf("the refusals are %+v", failure.Refusals)
	}
	for i, refusal := range failure.Refusals {
		if refusal.Item != len(good)+i+1 || refusal.Reason != "wrong_type" {
			t.Errorf("%s is refused with %+v", bad[i], refusal)
		}
	}
	for field, want := range map[string]string{"real": "7.0,,,,,,", "small": ",7,-128,,,,", "whole": ",,,9007199254740993,5,1000,", "single": ",,,,,,0.1"} {
		if got := strings.Join(s.Column("m.d.typed", field), ","); got != want {
			t.Errorf("%s is %s, want %s", field, got, want)
		}
	}
}
