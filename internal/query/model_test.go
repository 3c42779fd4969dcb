package query_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

// The model is a plain slice of samples, to which each correction is applied one sample at a time.

type modelSample struct {
	// shot is the one that the sample names, if it names one. Where the key is the shot, key is "".
	key, label, shot string
	time             int
	value            float64
}

type modelSelection struct {
	keys, shots []string
	label       string
	from, to    int
	// t0 is in nanoseconds from the trigger, and counts if hasT0 is set.
	t0    int
	hasT0 bool
}

type modelCorrection struct {
	id, at string
	modelSelection
	gain, offset float64
	swap         []string
	shift        int
	toShot       string
	bad          bool
	undo         string
	// version is the samples of a replacement, and replacesBefore is how many plain samples had been sent by then.
	version        []modelSample
	replacesBefore int
}

type model struct {
	topic       string
	shotKeyed   bool
	samples     []modelSample
	corrections []modelCorrection
}

// Shot n lasts from 1000n up to 1000n+600, and has its trigger 100 after its start.
var modelShots = []string{"1", "2", "3", "4"}

func startOf(shot string) int { return 1000 * (1 + slices.Index(modelShots, shot)) }

func (s modelSample) shotNow() string {
	if s.shot != "" {
		return s.shot
	}
	for _, id := range modelShots {
		if startOf(id) <= s.time && s.time < startOf(id)+600 {
			return id
		}
	}
	return ""
}

func (s modelSample) keyNow() string { return cmp.Or(s.key, s.shot) }

func (m modelSelection) has(s modelSample) bool {
	return (m.keys == nil || slices.Contains(m.keys, s.keyNow())) && (m.shots == nil || slices.Contains(m.shots, s.shotNow())) &&
		(m.label == "" || m.label == s.label) && m.from <= s.time && s.time < m.to && (!m.hasT0 || s.time >= startOf(s.shotNow())+100+m.t0)
}

func (m modelSelection) parameters() string {
	parameters := url.Values{"key": m.keys, "shot": m.shots}
	if m.label != "" {
		parameters.Set("label", "detector="+m.label)
	}
	if m.from != math.MinInt {
		parameters.Set("from", strconv.Itoa(m.from))
	}
	if m.to != math.MaxInt {
		parameters.Set("to", strconv.Itoa(m.to))
	}
	if m.hasT0 {
		parameters.Set("t0", fmt.Sprintf("%de-9", m.t0))
	}
	return parameters.Encode()
}

// corrected returns the samples as the first few corrections leave them.
func (m *model) corrected(count int) []modelSample {
	made := m.corrections[:count]
	samples, arrivals := slices.Clone(m.samples), make([]int, len(m.samples))
	for i := range arrivals {
		arrivals[i] = i
	}
	for _, c := range made {
		if c.undo != "" || slices.ContainsFunc(made, func(later modelCorrection) bool { return later.undo == c.id }) {
			continue
		}
		var kept []modelSample
		var keptArrivals []int
		for i, s := range samples {
			if s, stays := c.apply(s, arrivals[i], m.shotKeyed); stays {
				kept, keptArrivals = append(kept, s), append(keptArrivals, arrivals[i])
			}
		}
		samples, arrivals = append(kept, c.version...), append(keptArrivals, slices.Repeat([]int{-1}, len(c.version))...)
	}
	return samples
}

func (c *modelCorrection) apply(s modelSample, arrival int, shotKeyed bool) (_ modelSample, stays bool) {
	if c.version != nil {
		return s, arrival >= c.replacesBefore || !slices.ContainsFunc(c.version, func(v modelSample) bool {
			return v.shot == s.shotNow() && v.key == s.key && v.label == s.label
		})
	} else if !c.has(s) {
		return s, true
	}
	switch {
	case c.gain != 0:
		s.value = s.value*c.gain + c.offset
	case c.swap != nil && shotKeyed:
		s.shot = c.swap[1-slices.Index(c.swap, s.shot)]
	case c.swap != nil:
		s.key = c.swap[1-slices.Index(c.swap, s.key)]
	case c.toShot != "":
		s.shot = c.toShot
	}
	s.time += c.shift
	return s, !c.bad
}

// modelRun does the same random things to a model and to a daemon.
type modelRun struct {
	*daemontest.Rig
	model
	random *rand.Rand
	keys   []string
	sent   int
}

func pick[T any](random *rand.Rand, items []T) T { return items[random.IntN(len(items))] }

func pickSome(random *rand.Rand, items []string, most int) []string {
	shuffled := slices.Clone(items)
	random.Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
	return shuffled[:1+random.IntN(most)]
}

// newSample has a value of its own, so that any mix-up shows.
func (r *modelRun) newSample() modelSample {
	r.sent++
	s := modelSample{key: pick(r.random, r.keys), label: pick(r.random, []string{"east", "west"}), time: 500 + r.random.IntN(4500), value: float64(r.sent)}
	if r.shotKeyed || r.random.IntN(4) == 0 {
		s.shot = pick(r.random, modelShots)
		s.time = startOf(s.shot) + r.random.IntN(700)
	}
	if r.shotKeyed {
		s.key = ""
	}
	return s
}

func (r *modelRun) post(path string, samples []modelSample) {
	var rows []map[string]any
	for _, s := range samples {
		row := map[string]any{"time": s.time, "detector": s.label, "value": s.value, "k": s.key, "shot_id": s.shot}
		maps.DeleteFunc(row, func(_ string, value any) bool { return value == "" })
		rows = append(rows, row)
	}
	body, _ := json.Marshal(rows)
	r.Call("POST", path, string(body))
}

// write leaves a file of one series and a short time, which a read passes over unless it knows that corrections move it.
func (r *modelRun) write() {
	near := r.newSample()
	fresh := []modelSample{near}
	for range 10 {
		next := near
		next.time, next.value = near.time+r.random.IntN(100), r.newSample().value
		fresh = append(fresh, next)
	}
	if r.send(fresh); r.random.IntN(3) > 0 {
		r.Flush()
	}
}

func (r *modelRun) send(fresh []modelSample) {
	r.post("/v1/samples/"+r.topic, fresh)
	r.samples = append(r.samples, fresh...)
}

func (r *modelRun) selection() modelSelection {
	s, maybe := modelSelection{from: math.MinInt, to: math.MaxInt}, func(oneIn int) bool { return r.random.IntN(oneIn) == 0 }
	if maybe(2) {
		s.keys = pickSome(r.random, r.keys, 2)
	}
	if maybe(2) {
		s.shots, s.hasT0, s.t0 = pickSome(r.random, modelShots, 2), maybe(3), r.random.IntN(400)-150
	}
	if maybe(4) {
		s.label = "east"
	}
	if maybe(3) {
		s.from = r.random.IntN(4000)
	}
	if maybe(3) {
		s.to = max(s.from, 0) + r.random.IntN(3000)
	}
	return s
}

func (r *modelRun) record(c modelCorrection, path string, body map[string]any) {
	body["why"] = "a test"
	text, _ := json.Marshal(body)
	answer := r.Try("POST", path, string(text))
	selectsNothing := c.undo == "" && c.version == nil && !slices.ContainsFunc(r.corrected(len(r.corrections)), c.has)
	var outcome struct{ ID, Time string }
	switch {
	case selectsNothing && answer.Status == 400 && strings.Contains(answer.Body, "selects no sample"):
	case selectsNothing || answer.Status != 200 || json.Unmarshal([]byte(answer.Body), &outcome) != nil:
		r.T.Fatalf("%s %s gives %d %s", path, text, answer.Status, answer.Body)
	default:
		c.id, c.at = outcome.ID, outcome.Time
		r.corrections = append(r.corrections, c)
		r.T.Logf("%s: %s %s", c.id, path, text)
	}
}

func (r *modelRun) correct() {
	c, body := modelCorrection{modelSelection: r.selection()}, map[string]any{}
	switch r.random.IntN(5) {
	case 0:
		c.gain, c.offset = pick(r.random, []float64{-2, 0.5, 4}), float64(r.random.IntN(3))/4
		body["gain"], body["offset"] = c.gain, c.offset
	case 1:
		c.swap = slices.Clone(r.keys)
		r.random.Shuffle(len(c.swap), func(i, j int) { c.swap[i], c.swap[j] = c.swap[j], c.swap[i] })
		c.swap, c.keys, body["swap"] = c.swap[:2], c.swap[:2], c.swap[:2]
	case 2:
		c.shift = pick(r.random, []int{-1500, -37, 250, 1000})
		body["shift"] = fmt.Sprintf("%dns", c.shift)
	case 3:
		c.toShot = pick(r.random, modelShots)
		body["to_shot"] = c.toShot
	default:
		c.from = 500 + r.random.IntN(4000)
		c.to, c.bad, body["bad"] = c.from+r.random.IntN(400), true, true
	}
	r.record(c, "/v1/corrections/"+r.topic+"?"+c.parameters(), body)
}

func (r *modelRun) undo() {
	open := slices.DeleteFunc(slices.Clone(r.corrections), func(c modelCorrection) bool {
		return c.undo != "" || slices.ContainsFunc(r.corrections, func(later modelCorrection) bool { return later.undo == c.id })
	})
	if len(open) > 0 {
		id := pick(r.random, open).id
		r.record(modelCorrection{undo: id}, "/v1/corrections/m/"+id+"/undo", map[string]any{})
	}
}

// replace sometimes stops before its commit, as a sender that dies would.
func (r *modelRun) replace() {
	var begun struct{ Version string }
	testenv.Must(r.T, json.Unmarshal([]byte(r.Call("POST", "/v1/versions/"+r.topic, "")), &begun))
	c, shot, path := modelCorrection{replacesBefore: len(r.samples)}, pick(r.random, modelShots), "/v1/versions/"+r.topic+"/"+begun.Version
	for range 1 + r.random.IntN(5) {
		s := r.newSample()
		s.shot, s.time = shot, startOf(shot)+r.random.IntN(600)
		c.version = append(c.version, s)
	}
	if r.post(path+"/samples", c.version); r.random.IntN(4) > 0 {
		r.record(c, path+"/commit", map[string]any{"shots": []string{shot}, "samples": len(c.version)})
	}
}

// rows returns some columns of a result as sorted lines.
func (r *modelRun) rows(path string, columns ...string) (lines []string) {
	result := r.Call("GET", path, "")
	for _, name := range columns {
		for row, cell := range daemontest.Column(r.T, result, name) {
			if at, err := block.ParseTime(cell); name == "time" && err == nil {
				cell = strconv.FormatInt(at, 10)
			} else if number, err := strconv.ParseFloat(cell, 64); err == nil {
				cell = fmt.Sprint(number)
			}
			if row == len(lines) {
				lines = append(lines, cell)
			} else {
				lines[row] += " " + cell
			}
		}
	}
	slices.Sort(lines)
	return lines
}

func (r *modelRun) keyColumn() string {
	if r.shotKeyed {
		return "shot_id"
	}
	return "k"
}

func (r *modelRun) expect(path string, want []string, columns ...string) {
	r.T.Helper()
	if slices.Sort(want); !slices.Equal(r.rows(path, columns...), want) {
		r.T.Fatalf("%s gives\n%q, want\n%q", path, r.rows(path, columns...), want)
	}
}

// check compares a read, its counts and its statistics with the model, now or as of some correction.
func (r *modelRun) check() {
	selection, count := r.selection(), len(r.corrections)
	parameters := r.topic + "?" + selection.parameters()
	if count > 0 && r.random.IntN(4) == 0 {
		count = 1 + r.random.IntN(count)
		parameters += "&as_of=" + r.corrections[count-1].at
	}
	var rows, stats []string
	values, counts := map[string][]float64{}, map[string]int{}
	for _, s := range r.corrected(count) {
		if selection.has(s) {
			series := fmt.Sprint(s.shotNow(), " ", s.keyNow(), " ", s.label)
			rows, values[series] = append(rows, fmt.Sprint(series, " ", s.time, " ", s.value)), append(values[series], s.value)
			counts[s.keyNow()+s.label]++
		}
	}
	r.expect("/v1/samples/"+parameters, rows, "shot_id", r.keyColumn(), "detector", "time", "value")
	for series, each := range values {
		sum := 0.0
		for _, value := range each {
			sum += value // exact, since the gains are powers of two
		}
		stats = append(stats, fmt.Sprint(series, " ", len(each), slices.Min(each), slices.Max(each), sum/float64(len(each))))
	}
	r.expect("/v1/stats/"+parameters, stats, "shot_id", r.keyColumn(), "detector", "count", "min", "max", "mean")
	var listed []struct {
		Key    string
		Labels map[string]string
		Count  int
	}
	r.Get("/v1/keys/"+parameters, &listed)
	for _, series := range listed {
		counts[series.Key+series.Labels["detector"]] -= series.Count
	}
	if maps.DeleteFunc(counts, func(_ string, left int) bool { return left == 0 }); len(counts) > 0 {
		r.T.Fatalf("the keys of %s are off by %v", parameters, counts)
	}
}

// checkPrevious compares only times, since two samples may share one.
func (r *modelRun) checkPrevious() {
	at, keys := 500+r.random.IntN(5000), pickSome(r.random, r.keys, 2)
	latest := map[string]int{}
	for _, s := range r.corrected(len(r.corrections)) {
		if known, found := latest[s.keyNow()+" "+s.label]; s.time < at && slices.Contains(keys, s.keyNow()) && (!found || s.time > known) {
			latest[s.keyNow()+" "+s.label] = s.time
		}
	}
	var want []string
	for series, at := range latest {
		want = append(want, fmt.Sprint(series, " ", at))
	}
	r.expect(fmt.Sprintf("/v1/samples/%s?previous&%s", r.topic, modelSelection{keys: keys, from: at, to: at}.parameters()), want, r.keyColumn(), "detector", "time")
}

func TestRandomCorrectionsEqualAPlainSlice(t *testing.T) {
	t.Parallel()
	const config = `
batch: {linger: 2ms}
topics:
  m.d.probes: {class: measurement, key: k, labels: [detector], partitions: 2, tier_at_shot_end: false, fields: {value: {type: int32}}}
  m.d.flux: {class: measurement, key: shot_id, labels: [detector], partitions: 2, tier_at_shot_end: false, fields: {value: {type: float64}}}
`
	testenv.Seeds(t, 8, func(t *testing.T, random *rand.Rand) {
		t.Parallel()
		r := &modelRun{Rig: daemontest.Start(t, config), random: random, model: model{topic: "m.d.probes"}, keys: []string{"a", "b", "c"}}
		if random.IntN(3) == 0 {
			r.topic, r.shotKeyed, r.keys = "m.d.flux", true, modelShots
		}
		for _, id := range modelShots {
			r.Call("PUT", "/v1/shots/m/"+id, fmt.Sprintf(`{"start": %d, "trigger": %d, "end": %d}`, startOf(id), startOf(id)+100, startOf(id)+600))
		}
		var spread []modelSample
		for range 100 {
			spread = append(spread, r.newSample())
		}
		r.send(spread)
		r.Flush()
		for range 8 {
			r.write()
		}
		for range 30 {
			pick(random, []func(){r.write, r.write, r.correct, r.correct, r.correct, r.correct, r.correct, r.undo, r.replace})()
			r.check()
			r.check()
			r.checkPrevious()
		}
		r.Flush()
		r.Stop()
		restored := daemontest.New(t, daemontest.NewBroker(t), config)
		testenv.Must(t, os.CopyFS(restored.Path("data/cold"), os.DirFS(r.Path("data/cold"))))
		r.Rig = restored
		r.Start()
		for range 10 {
			r.check()
		}
	})
}
