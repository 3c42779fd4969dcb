package framefeed_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ingestd/ingestd/internal/base/metrics"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/shot"
)

const atTrigger = "anchor: trigger, pretrigger: 5, "

var unknown time.Time

func inBubble(t *testing.T, name string, test func(t *testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		synctest.Test(t, test)
	})
}

// wantRamp checks that rows whose values count from 0 are a shot's, with row 5 at its trigger.
func wantRamp(t *testing.T, rows []row, count int, id string, trigger time.Time) {
	t.Helper()
	if len(rows) != count {
		t.Fatalf("there are %d rows, want %d", len(rows), count)
	}
	for _, got := range rows {
		if want := trigger.Add(time.Duration(got.value-5) * time.Millisecond); got.shot != id || got.time != want.UnixNano() {
			t.Fatalf("row %d is of shot %q and %s off, want shot %q", got.value, got.shot, time.Unix(0, got.time).Sub(want), id)
		}
	}
}

func TestWhatAConsumerOfKafkaSees(t *testing.T) {
	t.Parallel()
	inBubble(t, "a fresh trigger gives the times, and a used one does not", func(t *testing.T) {
		r, trigger := newRig(t, oneChannel+atTrigger), time.Now()
		r.announce("1", unknown, trigger, unknown)
		r.wait(time.Second)
		r.send(ramp(0, 20))
		r.wait(time.Minute)
		r.send(ramp(0, 20))
		rows := r.storedRows()
		wantRamp(t, rows[:20], 20, "1", trigger)
		wantRamp(t, rows[20:], 20, "", time.Now().Add(5*time.Millisecond))
		if !rows[0].guessed {
			t.Error("the shot is stored as a fact")
		}
	})
	inBubble(t, "a shot that is announced after its burst is not given to the next", func(t *testing.T) {
		r, trigger := newRig(t, oneChannel+atTrigger), time.Now()
		r.send(ramp(0, 20))
		r.wait(time.Minute)
		r.announce("1", unknown, trigger, unknown)
		r.send(ramp(0, 20))
		wantRamp(t, r.storedRows()[20:], 20, "", time.Now().Add(5*time.Millisecond))
	})
	inBubble(t, "a trigger from before a restart may have been used", func(t *testing.T) {
		r := newRig(t, oneChannel+atTrigger)
		trigger := time.Now()
		r.announce("1", unknown, trigger, unknown)
		r.wait(time.Second)
		r.restart()
		r.send(ramp(0, 20))
		wantRamp(t, r.storedRows(), 20, "", time.Now().Add(5*time.Millisecond))
		wantRamp(t, r.joinedRows(), 20, "1", trigger)
	})
	inBubble(t, "recordings that are played back", func(t *testing.T) {
		r := newRig(t, oneChannel+atTrigger)
		for n := range 2 {
			id, trigger := strconv.Itoa(n), time.Unix(int64(100*n+100), 0)
			r.announce(id, unknown, trigger, trigger.Add(time.Second))
			r.wait(time.Second)
			r.send(ramp(0, 20))
			r.wait(5 * time.Second)
			wantRamp(t, r.storedRows()[20*n:], 20, id, trigger)
		}
		wantRamp(t, r.joinedRows()[:20], 20, "0", time.Unix(100, 0))
	})
	inBubble(t, "bursts without a shot do not overlap", func(t *testing.T) {
		r, began := newRig(t, oneChannel+atTrigger), time.Now()
		r.send(ramp(0, 5000))
		r.hangUp()
		r.send(ramp(5000, 20))
		wantRamp(t, r.joinedRows(), 5020, "", began.Add(5*time.Millisecond))
	})
}

func TestABurstWithoutAShotIsStoredOnATopicThatIsKeyedByTheShot(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "channels: [{topic: m.diag.flux}], "+atTrigger)
		r.send(ramp(0, 20))
		r.wait(time.Minute)
		r.announce("7", unknown, time.Now(), unknown)
		r.send(ramp(0, 20))
		blocks := r.stored("m.diag.flux")
		if len(blocks) != 2 || r.letters > 0 {
			t.Fatalf("there are %d blocks and %d dead letters", len(blocks), r.letters)
		}
		for i, key := range []string{shot.UnplacedKey(blocks[0].Burst), "7"} {
			if b := blocks[i]; b.Key != key || !b.ShotInferred || b.Burst == nil {
				t.Errorf("block %d has %+v", i, b.Series)
			}
		}
	})
}

func TestRowsThatComeAsTheyAreTakenBeforeTheTrigger(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, oneChannel+"anchor: trigger, pretrigger: 5005")
		trigger := time.Now().Add(5 * time.Second)
		r.announce("1", time.Now(), trigger, unknown)
		for first := -5000; first < 1000; first += 100 {
			r.wait(100 * time.Millisecond)
			r.send(ramp(first, 100))
		}
		wantRamp(t, r.storedRows(), 6000, "1", trigger)
		wantRamp(t, r.joinedRows(), 6000, "1", trigger)
	})
}

func TestACounterAcrossASilence(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		next      int
		reconnect bool
		lost      float64
	}{
		"a stall": {next: 10}, "a new connection": {next: 10, reconnect: true}, "lost packets": {next: 500, lost: 490},
	} {
		inBubble(t, name, func(t *testing.T) {
			r, trigger := newRig(t, oneChannel+atTrigger+counted), time.Now()
			r.announce("1", unknown, trigger, unknown)
			r.send(packet(0))
			r.wait(3 * time.Second)
			if c.reconnect {
				r.hangUp()
			}
			r.send(packet(c.next))
			wantRamp(t, r.storedRows(), 20, "1", trigger)
			wantRamp(t, r.joinedRows(), 20, "1", trigger)
			if lost := metrics.By(r.intake.Metrics.Lost, "feed")["adc"]; lost != c.lost {
				t.Errorf("%g samples are counted as lost", lost)
			}
		})
	}
	inBubble(t, "the next shot, announced afterwards", func(t *testing.T) {
		r, first := newRig(t, oneChannel+atTrigger+counted), time.Now()
		r.announce("1", unknown, first, unknown)
		r.send(packet(0))
		r.wait(30 * time.Second)
		second := time.Now()
		r.send(packet(10))
		r.wait(3 * time.Second)
		r.announce("2", unknown, second, unknown)
		rows := r.joinedRows()
		wantRamp(t, rows[:10], 10, "1", first)
		wantRamp(t, rows[10:], 10, "2", second.Add(-10*time.Millisecond))
	})
	inBubble(t, "a new burst that has lost its first packet", func(t *testing.T) {
		r := newRig(t, oneChannel+atTrigger+counted)
		r.send(packet(500))
		r.wait(30 * time.Second)
		trigger := time.Now()
		r.announce("2", unknown, trigger, unknown)
		r.send(packet(10))
		wantRamp(t, r.joinedRows()[10:], 10, "2", trigger)
	})
}

// discharge is the truth about one shot of a random day.
type discharge struct {
	id                  string
	start, trigger, end time.Time
	silent              bool
}

type step struct {
	at time.Time
	do func()
}

const rowsPerBurst = 20

// planDay draws shots, and the times of their bursts and announcements. On a rough day the digitizer also misses shots, and
// fires for tests, and the timing system's clock is ahead.
func planDay(r *rig, random *rand.Rand, rough bool) (shots []discharge, steps []step) {
	const count = 12
	between := func(least, most time.Duration) time.Duration {
		return least + time.Duration(random.Int64N(int64(most-least)))
	}
	at := time.Now()
	for n := range count + 1 {
		s := discharge{id: strconv.Itoa(n), start: at.Add(between(5*time.Second, 8*time.Minute)), silent: rough && random.IntN(4) == 0}
		s.trigger = s.start.Add(between(200*time.Millisecond, time.Minute))
		s.end = s.trigger.Add(between(2*time.Second, 10*time.Second))
		shots, at = append(shots, s), s.end
	}
	burst := func(when time.Time, first int) {
		steps = append(steps, step{when, func() {
			r.send(ramp(first, rowsPerBurst))
			r.hangUp()
		}})
	}
	for n, s := range shots[:count] {
		next, arrival := shots[n+1], s.trigger.Add(between(0, time.Second))
		switch random.IntN(4) {
		case 0:
			arrival = s.end.Add(between(0, next.start.Sub(s.end)))
		case 1:
			arrival = next.start.Add(between(0, next.trigger.Sub(next.start)-100*time.Millisecond))
		case 2:
			if rough {
				arrival = s.trigger.Add(-between(0, 5*time.Millisecond))
			}
		}
		if !s.silent {
			burst(arrival, n*rowsPerBurst)
		}
		if rough && !s.silent && arrival.Before(s.end) && random.IntN(4) == 0 {
			burst(s.end.Add(between(0, next.start.Sub(s.end)-time.Second)), -rowsPerBurst)
		}
		steps = append(steps, planAnnouncements(r, s, random.IntN(5), between(0, 20*time.Minute))...)
	}
	slices.SortStableFunc(steps, func(a, b step) int { return a.at.Compare(b.at) })
	return shots[:count], steps
}

func planAnnouncements(r *rig, s discharge, way int, delay time.Duration) []step {
	say := func(when, start, trigger, end time.Time) step {
		return step{when, func() { r.announce(s.id, start, trigger, end) }}
	}
	start, end, late := say(s.start, s.start, unknown, unknown), say(s.end, unknown, unknown, s.end), s.end.Add(delay)
	lateTrigger := say(late, unknown, s.trigger, unknown)
	return [][]step{
		{start, say(s.trigger, unknown, s.trigger, unknown), end},
		{say(s.start, s.start, s.trigger, s.end)},
		{say(late, s.start, s.trigger, s.end)},
		{start, end, lateTrigger},
		{start, say(s.trigger, unknown, s.trigger.Add(3*time.Millisecond), unknown), end, lateTrigger},
	}[way]
}

func TestDaysOfShotsAnnouncedInEveryOrder(t *testing.T) {
	t.Parallel()
	testenv.Seeds(t, 100, func(t *testing.T, random *rand.Rand) {
		synctest.Test(t, func(t *testing.T) {
			r, rough := newRig(t, oneChannel+atTrigger), random.IntN(2) == 0
			shots, steps := planDay(r, random, rough)
			for _, each := range steps {
				r.wait(time.Until(each.at))
				each.do()
			}
			rows := r.joinedRows()
			for burst := range slices.Chunk(rows, rowsPerBurst) {
				first := burst[0]
				switch {
				case first.doubt && rough:
				case first.doubt:
					t.Errorf("the burst of shot %d is in doubt on an ordinary day", first.value/rowsPerBurst)
				case first.value < 0 && first.shot != "":
					t.Errorf("a test is taken for the discharge of shot %s", first.shot)
				case first.value >= 0:
					s := shots[first.value/rowsPerBurst]
					wantRamp(t, burst, rowsPerBurst, s.id, s.trigger.Add(-time.Duration(first.value)*time.Millisecond))
				}
			}
			if !rough && len(rows) != len(shots)*rowsPerBurst {
				t.Errorf("%d rows are stored", len(rows))
			}
		})
	})
}
