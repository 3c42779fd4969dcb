package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

// A daemon needs a moment to notice that a tier is back, and answers 503 meanwhile.
const patience, retryAfter = time.Minute, 20 * time.Millisecond

// selection is a read. What is left unset selects everything.
type selection struct {
	kind     kind
	keys     []string
	shots    []*shot
	from, to int64
}

func (s selection) path() string {
	parameters := []string{"format=csv"}
	if s.kind == counts {
		parameters = append(parameters, "raw=true")
	}
	for _, key := range s.keys {
		parameters = append(parameters, "key="+key)
	}
	for _, each := range s.shots {
		parameters = append(parameters, "shot="+each.id)
	}
	if s.to != 0 {
		parameters = append(parameters, fmt.Sprintf("from=%d&to=%d", s.from, s.to))
	}
	return "/v1/samples/" + aliases[s.kind] + "?" + strings.Join(parameters, "&")
}

// windows returns the spans of time that are selected, in the order of the result.
func (s selection) windows() (spans [][2]int64) {
	for _, each := range s.shots {
		spans = append(spans, [2]int64{each.start, each.end})
	}
	if len(spans) == 0 {
		return [][2]int64{{s.from, cmp.Or(s.to, math.MaxInt64)}}
	}
	return spans
}

// read returns the samples of an answer, or the answer if it is a failure.
func (d *day) read(s selection, allowPartial bool) (samples []sample, failure *daemontest.Answer) {
	answer := d.Try(http.MethodGet, s.path()+"&allow_partial="+strconv.FormatBool(allowPartial), "")
	if answer.Status != http.StatusOK || answer.Err != nil {
		return nil, &answer
	}
	name := "value"
	if s.kind == counts {
		name = "counts"
	}
	times, values := daemontest.Column(d.T, answer.Body, "time"), daemontest.Column(d.T, answer.Body, name)
	for i, key := range daemontest.Column(d.T, answer.Body, "k") {
		at, err := time.Parse(time.RFC3339Nano, times[i])
		testenv.Must(d.T, err)
		value, err := strconv.ParseInt(values[i], 10, 64)
		testenv.Must(d.T, err)
		samples = append(samples, sample{key, at.UnixNano(), value})
	}
	return samples, nil
}

// expected returns what the ledger has of a selection. A sample that was given up is expected only if it has come back.
func (d *day) expected(s selection, got []sample) (want []sample) {
	order := s.keys
	if len(order) == 0 {
		order = keys
	}
	for _, span := range s.windows() {
		var found []sample
		for _, b := range d.ledger.of(s.kind) {
			for _, each := range b.samples {
				selected := span[0] <= each.time && each.time < span[1] && slices.Contains(order, each.key)
				if selected && (!b.givenUp[each.value] || slices.Contains(got, each)) {
					found = append(found, each)
				}
			}
		}
		slices.SortFunc(found, func(a, b sample) int {
			return cmp.Or(slices.Index(order, a.key)-slices.Index(order, b.key), cmp.Compare(a.time, b.time))
		})
		want = append(want, found...)
	}
	return want
}

// mayFail reports whether something is missing that could belong to a selection. A daemon knows of
// missing samples only by the span of their file or their gap, so the model allows for that much.
func (d *day) mayFail(s selection) bool {
	missing := d.outOfReach()
	for b := range missing {
		if b.kind != s.kind {
			continue
		}
		first, last := int64(math.MaxInt64), int64(math.MinInt64)
		for _, neighbour := range d.ledger.of(s.kind) {
			// Samples that are tiered again after an adoption share their files anew.
			if neighbour.flushes == b.flushes || d.site.storeAway() || !neighbour.inKafka {
				for _, each := range neighbour.samples {
					first, last = min(first, each.time), max(last, each.time)
				}
			}
		}
		if slices.ContainsFunc(s.windows(), func(span [2]int64) bool { return span[0] <= last && first < span[1] }) {
			return true
		}
	}
	return false
}

// settle asks until there is a result, or a failure that the model allows. It reports whether there was a result.
func (d *day) settle(what string, ask func() *daemontest.Answer, mayFail func() bool) bool {
	for giveUp := time.Now().Add(patience); ; time.Sleep(retryAfter) {
		failure := ask()
		switch {
		case failure == nil:
			return true
		case !strings.Contains(failure.Body, `"incomplete":true`):
			d.T.Fatalf("%s failed with %d %s %v", what, failure.Status, failure.Body, failure.Err)
		case mayFail():
			return false
		case failure.Status != http.StatusServiceUnavailable || time.Now().After(giveUp):
			d.T.Fatalf("nothing is missing of %s, and it failed with %d %s", what, failure.Status, failure.Body)
		}
	}
}

func (d *day) checkRead(s selection) {
	// Until every shot is announced, a burst may well have two readings.
	ambiguous := s.kind == counts && len(d.ledger.announced()) < len(d.ledger.shots)
	if ambiguous && len(s.shots) == 0 {
		return
	}
	var got []sample
	ask := func() (failure *daemontest.Answer) {
		got, failure = d.read(s, false)
		return failure
	}
	if !d.settle(s.path(), ask, func() bool { return ambiguous || d.mayFail(s) }) {
		return
	}
	if want := d.expected(s, got); !slices.Equal(got, want) {
		d.T.Fatalf("%s gives\n%v, and the ledger has\n%v", s.path(), got, want)
	}
}

// checkState compares the current state with each key's latest update.
func (d *day) checkState() {
	const path = "/v1/state/plug"
	var answer daemontest.Answer
	ask := func() *daemontest.Answer {
		if answer = d.Try(http.MethodGet, path, ""); answer.Status != http.StatusOK {
			return &answer
		}
		return nil
	}
	if !d.settle(path, ask, func() bool { return !d.site.well() || len(d.ledger.stateAtRisk()) > 0 }) {
		return
	}
	var records []struct {
		K     string
		Value int64
	}
	testenv.Must(d.T, json.Unmarshal([]byte(answer.Body), &records))
	current := map[string]int64{}
	for _, record := range records {
		current[record.K] = record.Value
	}
	want := map[string]sample{}
	for _, b := range d.ledger.of(plug) {
		for _, each := range b.samples {
			if (!b.stateGivenUp || current[each.key] == each.value) && each.time > want[each.key].time {
				want[each.key] = each
			}
		}
	}
	for _, key := range keys {
		if current[key] != want[key].value {
			d.T.Fatalf("the state is %s, and the latest update of %s is %v", answer.Body, key, want[key])
		}
	}
}

// randomSelection asks only for keys that the daemon must know of.
func (d *day) randomSelection() selection {
	s := selection{kind: pick(d.random, kinds)}
	batches, shots := d.ledger.of(s.kind), d.ledger.announced()
	switch choice := d.random.IntN(3); {
	case choice == 0 && len(shots) > 0:
		for _, at := range d.random.Perm(len(shots))[:1+d.random.IntN(min(len(shots), 2))] {
			s.shots = append(s.shots, shots[at])
		}
	case choice == 1 && len(batches) > 0:
		one, other := pick(d.random, pick(d.random, batches).samples), pick(d.random, pick(d.random, batches).samples)
		s.from, s.to = min(one.time, other.time), max(one.time, other.time)+1
	}
	if len(batches) > 0 && d.random.IntN(3) == 0 {
		b := pick(d.random, batches)
		for _, each := range b.samples {
			if !slices.Contains(s.keys, each.key) && len(b.givenUp) == 0 {
				s.keys = append(s.keys, each.key)
			}
		}
	}
	return s
}

func (d *day) checkSomeReads() {
	d.checkRead(d.randomSelection())
	d.checkRead(d.randomSelection())
	if d.random.IntN(3) == 0 {
		d.checkState()
	}
}

func (d *day) checkEveryRead() {
	for _, k := range kinds {
		d.checkRead(selection{kind: k})
		for _, each := range d.ledger.announced() {
			d.checkRead(selection{kind: k, shots: []*shot{each}})
		}
	}
	d.checkState()
}
