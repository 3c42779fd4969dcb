package framefeed_test

import (
	"encoding/binary"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/base/metrics"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/ingest/framefeed"
)

// play sends, about every 20 ms, the rows that are due. delivered gives the seconds of data by each second of the clock.
func (r *rig) play(length time.Duration, delivered func(seconds float64) float64) {
	jitter, began, sent := rand.New(rand.NewPCG(1, 0)), time.Now(), 0
	for time.Since(began) < length {
		r.wait(15 * time.Millisecond)
		due := int(1000 * delivered(time.Since(began).Seconds()))
		r.wait(time.Duration(jitter.IntN(10_000)) * time.Microsecond)
		if due > sent {
			r.send(ramp(sent, due-sent))
			sent = due
		}
	}
}

func steady(speed float64) func(float64) float64 {
	return func(seconds float64) float64 { return speed * seconds }
}

// stalled is silent from second 5 to 7.5. Then it catches up at some speed, but for the seconds that it has lost.
func stalled(speed, lost float64) func(float64) float64 {
	return func(seconds float64) float64 { return min(seconds, max(5, min(seconds-lost, 5+speed*(seconds-7.5)))) }
}

func TestTheTimesOfAStream(t *testing.T) {
	t.Parallel()
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		settings  string
		length    time.Duration
		delivered func(float64) float64
		// even is set if every row must follow the last by exactly 1 ms, and near is how close to the clock the last one must be.
		even          bool
		near          time.Duration
		mark, problem string
	}{
		"a true clock":        {settings: "max_skew: 50ms", delivered: steady(1), even: true, near: 50 * ms},
		"1% fast":             {settings: "max_skew: 100ms", delivered: steady(1.01), near: 50 * ms, mark: block.Drifted, problem: "declared rate of 1000"},
		"0.4% fast":           {settings: "max_skew: 50ms", delivered: steady(1.004), near: 50 * ms, mark: block.Drifted, problem: "by +0.4"},
		"2% fast":             {length: 3 * time.Minute, delivered: steady(1.02), near: 100 * ms, mark: block.Drifted, problem: "by +2%"},
		"1% slow":             {settings: "max_skew: 100ms", delivered: steady(0.99), near: 50 * ms, mark: block.Drifted, problem: "by -1%"},
		"a crystal's error":   {settings: "max_skew: 50ms", length: 20 * time.Minute, delivered: steady(1.0001), near: 50 * ms},
		"far too slow":        {settings: "max_skew: 300ms", delivered: steady(0.6), near: 500 * ms, mark: block.Drifted, problem: "by -40%"},
		"twice as fast":       {delivered: steady(2), even: true, mark: block.Drifted, problem: "by +100%"},
		"a replay":            {length: 10 * time.Second, delivered: steady(10), even: true},
		"a recorder's upload": {delivered: steady(0.05), even: true},
		"no limit":            {settings: "max_skew: 0s", delivered: steady(1.01), even: true},
		"fast for a while": {settings: "max_skew: 100ms", length: 2 * time.Minute, near: 100 * ms,
			delivered: func(seconds float64) float64 { return seconds + 0.01*min(seconds, 30) }},
		"a backlog at the start": {even: true, mark: block.Stalled, problem: "ahead of the clock",
			delivered: func(seconds float64) float64 { return seconds + 5 }},

		"a stall, caught up at once":         {delivered: stalled(1e6, 0), even: true, near: 50 * ms},
		"the same with a tight limit":        {settings: "max_skew: 50ms", delivered: stalled(1e6, 0), even: true, near: 50 * ms},
		"a stall within the gap":             {settings: "burst_gap: 1m", delivered: stalled(1.5, 0), even: true, near: 50 * ms},
		"a stall, caught up slowly":          {delivered: stalled(2, 0), mark: block.Stalled, problem: "ahead of the clock"},
		"a stall, of which a part is lost":   {delivered: stalled(1e6, 1.8), mark: block.Stalled},
		"a pause, in which nothing is taken": {delivered: stalled(1, 2.5), near: 50 * ms},
		"a pause within the gap":             {settings: "burst_gap: 1m", delivered: stalled(1, 2.5), near: 50 * ms},
	} {
		inBubble(t, name, func(t *testing.T) {
			r := newRig(t, oneChannel+c.settings)
			if c.length == 0 {
				c.length = time.Minute
			}
			r.play(c.length, c.delivered)
			rows := r.storedRows()
			for i, each := range rows[1:] {
				if step := time.Duration(each.time - rows[i].time); each.value != i+1 || step < 950*time.Microsecond || c.even && step != ms {
					t.Fatalf("row %d has the value %d, and is %s after the one before", i+1, each.value, step)
				}
			}
			last := rows[len(rows)-1]
			if off := time.Until(time.Unix(0, last.time)); c.near > 0 && off.Abs() > c.near {
				t.Errorf("the last row is %s ahead of the clock", off)
			}
			if last.timing != c.mark || rows[0].timing != "" {
				t.Errorf("the first row is marked %q and the last %q, want %q", rows[0].timing, last.timing, c.mark)
			}
			if problem := r.health.Problem("timing of feed adc"); (problem == "") != (c.problem == "") || !strings.Contains(problem, c.problem) {
				t.Errorf("the problem is %q, want %q", problem, c.problem)
			}
			if moved := metrics.By(r.intake.Metrics.Reanchors, "feed")["adc"]; c.even && moved > 0 || !c.even && c.mark == block.Drifted && moved == 0 {
				t.Errorf("the metric counts %g corrections", moved)
			}
		})
	}
}

func TestAProblemWithTheTimesEnds(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*rig){
		"some time after its stream": func(r *rig) { r.wait(11 * time.Minute) },
		"with a reload":              func(r *rig) { framefeed.New("adc", r.options, r.intake).Follow(r.feed) },
		"once the device is mended":  func(r *rig) { r.play(30*time.Second, steady(1)) },
	} {
		inBubble(t, name, func(t *testing.T) {
			r := newRig(t, oneChannel+"max_skew: 100ms")
			r.play(15*time.Second, steady(1.01))
			r.hangUp()
			r.wait(time.Minute)
			if len(r.health.Problems()) != 1 {
				t.Fatalf("the problems are %q", r.health.Problems())
			}
			end(r)
			if len(r.health.Problems()) != 0 {
				t.Errorf("the problems are still %q", r.health.Problems())
			}
		})
	}
}

func TestPulsesOnOneConnectionStartAtTheirArrival(t *testing.T) {
	t.Parallel()
	inBubble(t, "uploads that are as long as the silence between them", func(t *testing.T) {
		r := newRig(t, oneChannel)
		r.send(ramp(0, 100))
		r.wait(3 * time.Second)
		r.send(ramp(100, 3000))
		if second := r.storedRows()[100]; second.time != time.Now().UnixNano() || second.timing != "" {
			t.Errorf("the second pulse begins with %+v", second)
		}
	})
}

func TestTheClockInAHeader(t *testing.T) {
	t.Parallel()
	const layout = "layout: {rows: 200, header: {size: 8, time: {at: 0, type: uint64be}}}"
	for name, c := range map[string]struct {
		// stamp is the time of a packet, in milliseconds. One comes every 200.
		stamp         func(n float64) float64
		overlap       bool
		mark, problem string
	}{
		"a true clock":            {stamp: func(n float64) float64 { return 200 * n }},
		"rows that are 1% fast":   {stamp: func(n float64) float64 { return 198 * n }, mark: block.Drifted, problem: "clock in its headers"},
		"a clock that steps back": {stamp: func(n float64) float64 { return 200*n - 5000*max(n-998, 0) }, overlap: true, mark: block.Drifted},
	} {
		inBubble(t, name, func(t *testing.T) {
			r := newRig(t, oneChannel+layout)
			stamp := func(n int) int64 { return int64(1e12 + 1e6*c.stamp(float64(n))) }
			for n := range 1000 {
				r.wait(200 * time.Millisecond)
				r.send(append(binary.BigEndian.AppendUint64(nil, uint64(stamp(n))), ramp(200*n, 200)...))
			}
			rows, overlap := r.storedRows(), false
			for i, each := range rows[1:] {
				overlap = overlap || each.time <= rows[i].time
				if off := time.Duration(each.time - stamp(each.value/200)); each.value%200 == 0 && off.Abs() > 3*time.Millisecond {
					t.Fatalf("row %d is %s from its header's time", each.value, off)
				}
			}
			problem, last := r.health.Problem("timing of feed adc"), rows[len(rows)-1]
			if overlap != c.overlap || last.timing != c.mark || (problem == "") != (c.problem == "") || !strings.Contains(problem, c.problem) {
				t.Errorf("the overlap is %t, the mark %q and the problem %q", overlap, last.timing, problem)
			}
		})
	}
}
