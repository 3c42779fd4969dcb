package shot

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
)

// The ways in which a shot of a seeded day can go. The first three leave no room for doubt among themselves.
const (
	usualShot = iota
	announcedAfterwards
	clockSlightlyAhead
	triggerGivenLate
	clockSecondsAhead
	uploadAfterTheEnd
	uploadInNextCountdown
	silentShot
	shotKinds
)

// seededDay is a script, and the shot that each of its bursts truly belongs to: "" for a test.
type seededDay struct {
	steps, truth []string
	// plain is set if nothing happened that may raise a doubt.
	plain bool
}

func (d *seededDay) burst(at float64, id string) {
	d.steps, d.truth = append(d.steps, fmt.Sprintf("%.3f burst", at)), append(d.truth, id)
}

func (d *seededDay) announce(at float64, id, moments string) {
	d.steps = append(d.steps, fmt.Sprintf("%.3f %s %s", at, id, moments))
}

// newSeededDay plays runs of shots that go the same way, since one wrong placement then shifts the whole run.
func newSeededDay(random *rand.Rand) *seededDay {
	d := &seededDay{plain: random.IntN(4) == 0}
	between := func(from, to float64) float64 { return from + random.Float64()*(to-from) }
	var (
		at   float64
		kind int
		owed string // the shot whose upload is still to come
		// No join can tell a test from the upload that a silent shot lacks, so none is made until a burst has come on time.
		lacking bool
	)
	test := func(at float64) {
		if !d.plain && !lacking && random.IntN(6) == 0 {
			d.burst(at, "")
		}
	}
	for n := range 3 + random.IntN(8) {
		id := strconv.Itoa(n + 1)
		switch {
		case d.plain:
			kind = random.IntN(triggerGivenLate)
		case random.IntN(2) == 0:
			kind = random.IntN(shotKinds)
		}
		start, trigger := at, at+between(5, 30)
		end := trigger + between(4, 6)
		live := kind != announcedAfterwards && kind != clockSlightlyAhead && kind != clockSecondsAhead
		if live {
			d.announce(start, id, "start")
		}
		test(start + 1)
		if owed != "" {
			d.burst(start+2, owed)
		}
		test(start + 3)
		owed, lacking = "", kind == silentShot || lacking && kind > announcedAfterwards
		switch kind {
		case usualShot:
			d.announce(trigger, id, "trigger")
			d.burst(trigger+between(0.01, 3), id)
		case announcedAfterwards, clockSlightlyAhead, clockSecondsAhead:
			ahead := map[int]float64{clockSlightlyAhead: between(0.02, 0.9), clockSecondsAhead: between(1.1, 3)}[kind]
			d.burst(trigger+0.01, id)
			d.announce(end, id, fmt.Sprintf("start=%.3f trigger=%.3f end=%.3f", start+ahead, trigger+ahead, end+ahead))
		case triggerGivenLate:
			d.burst(trigger, id)
			d.announce(trigger+between(0.01, 3.9), id, "trigger")
		default:
			d.announce(trigger, id, "trigger")
		}
		if live {
			d.announce(end, id, "end")
		}
		test(end + 4)
		switch kind {
		case uploadAfterTheEnd:
			d.burst(end+5, id)
		case uploadInNextCountdown:
			owed = id
		}
		test(end + 6)
		at = end + between(7, 40)
	}
	if owed != "" {
		d.burst(at, owed)
	}
	return d
}

func TestABurstIsUnderItsOwnShotOrInDoubt(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3000) {
		seeded := newSeededDay(rand.New(rand.NewPCG(seed, 0)))
		script := strings.Join(seeded.steps, "; ")
		var d day
		testenv.Must(t, d.play(t, script))
		placements := d.timeline().Join(d.bursts)
		for i, want := range seeded.truth {
			p := placements[IDOf(&d.bursts[i])]
			inDoubt := p.Doubt != "" && (want == "" || slices.Contains(p.Candidates, want))
			if p.Shot != want && (seeded.plain || !inDoubt) {
				t.Fatalf("seed %d: burst %d is wrong\n%s\ngot  %s\nwant %q", seed, i, script, d.placed(), seeded.truth)
			}
		}
	}
}
