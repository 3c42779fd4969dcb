package query_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

func TestMain(m *testing.M) { daemontest.Main(m) }

const second = int(time.Second)

// startWithShots has three shots of ten seconds, in which the keys b, a and c each have a sample every two seconds.
func startWithShots(t *testing.T) *daemontest.Rig {
	r := daemontest.Start(t, daemontest.Config)
	var lines strings.Builder
	for place, id := range []string{"9", "10", "x..y"} {
		start := 100 * second * (place + 1)
		r.Call("PUT", "/v1/shots/m/"+id, fmt.Sprintf(`{"start": %d, "trigger": %d, "end": %d}`, start, start+2*second, start+10*second))
		for at := start; at <= start+10*second; at += 2 * second {
			for _, key := range []string{"b", "a", "c"} {
				fmt.Fprintf(&lines, "coils,k=%s value=%d %d\n", key, at/second, at)
			}
			fmt.Fprintf(&lines, "flux,shot_id=%s,detector=west value=1 %d\nflux,shot_id=%[1]s,detector=east value=2 %[2]d\n", id, at)
		}
	}
	r.Write(lines.String())
	return r
}

// inBothTiers checks the same things while the samples are in Kafka and once they are in Parquet.
func inBothTiers(r *daemontest.Rig, check func()) {
	check()
	r.Flush()
	check()
}

func TestShotsKeysAndLabelsComeAsAsked(t *testing.T) {
	t.Parallel()
	r := startWithShots(t)
	inBothTiers(r, func() {
		for _, c := range []struct{ path, column, want string }{
			{"coils?key=a&shot=10&shot=9", "shot_id", "10 9"},
			{"coils?key=a&shot=9&shot=10&shot=9", "shot_id", "9 10"},
			{"coils?key=a&shot=9..last", "shot_id", "9 10 x..y"},
			{"coils?key=a&shot=last", "shot_id", "x..y"},
			{"coils?key=a&shot=x..y", "shot_id", "x..y"},
			{"coils?key=a&shot=10&shot=9&t0=0&t1=4", "t", "0.0 2.0 0.0 2.0"},
			{"coils?key=a&shot=10&shot=9&t0=0&t1=4", "value", "202 204 102 104"},
			{"coils?key=a&shot=10&shot=9&t0=0&t1=1&previous", "value", "200 202 100 102"},
			{"coils?key=a&shot=9..10&points=2", "value", "100 108 200 208"},
			{"coils?key=c&key=a&shot=9..10", "k", "c a c a"},
			{"coils?key=c&key=*", "k", "c a b"},
			{"coils?key=b&key=a&key=b", "k", "b a"},
			{"coils?key=a&from=1970-01-01&to=102000000000", "value", "100"},
			{"flux?key=10&key=9", "shot_id", "10 9"},
			{"flux?shot=10&shot=9&label=detector=west&label=detector=east", "detector", "west east west east"},
			{"flux?shot=9", "detector", "east west"},
		} {
			if got := strings.Join(slices.Compact(r.Column(c.path, c.column)), " "); got != c.want {
				t.Errorf("%s gives the %s %q, want %q", c.path, c.column, got, c.want)
			}
		}
		var series []struct {
			Key   string
			Count int
		}
		if r.Get("/v1/keys/coils?key=c&key=a&shot=9..10", &series); fmt.Sprint(series) != "[{c 10} {a 10}]" {
			t.Errorf("the keys are %v", series)
		}
	})
}

func TestAKeySpelledWithAStarIsNoPattern(t *testing.T) {
	t.Parallel()
	r := daemontest.Start(t, daemontest.Config)
	r.Write("coils,k=Ip value=1 1\ncoils,k=I* value=2 2\ncoils,k=Ics value=3 3\ncoils,k=Vcs value=4 4")
	inBothTiers(r, func() {
		for pattern, want := range map[string]string{"I*": "I*", "*cs": "Ics Vcs", "I*s": "Ics", "*c*": "Ics Vcs", "I**": "I* Ics Ip"} {
			if got := strings.Join(r.Column("coils?key="+pattern, "k"), " "); got != want {
				t.Errorf("%s selects %q, want %q", pattern, got, want)
			}
		}
	})
}

func TestASlipInASelectionIsRefused(t *testing.T) {
	t.Parallel()
	r := startWithShots(t)
	for _, c := range []struct {
		parameters string
		status     int
		text       string
	}{
		{"shot=9&shot=11", 404, `no shot \"11\"`},
		{"shot=9..11", 404, "both ends"},
		{"shot=10..9", 400, "other way round"},
		{"shot=", 400, "empty"},
		{"key=a&key=z*", 404, `no key \"z*\"`},
		{"from=1&from=2", 400, "more than once"},
		{"format=csv&format=jsonl", 400, "more than once"},
		{"from=5&to=4", 400, "ends before"},
		{"label=side=left", 400, "no label"},
		{"t0=1", 400, "name one"},
	} {
		r.Refused("GET", "/v1/samples/coils?"+c.parameters, "", c.status, c.text)
	}
	if outcome := r.Command("read", "coils", "--from", "1", "--from", "2"); outcome.Code != 2 || !strings.Contains(outcome.Stderr, "more than once") {
		t.Errorf("a repeated flag gives %+v", outcome)
	}
}

func TestTheArchiveAloneGivesTheSameAnswer(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	r := startWithShots(t)
	r.Flush()
	for _, verb := range []string{"read", "keys"} {
		args := []string{verb, "m.d.coils", "--shot", "10", "--shot", "9", "--key", "c", "--key", "a"}
		served, alone := r.Command(args...), r.Command(append(args, "--archive", r.Path("data/cold"))...)
		if served.Code != 0 || strings.Count(served.Stdout, "\n") < 3 || alone != served {
			t.Errorf("%s gives %+v from the daemon, and %+v from the archive", verb, served, alone)
		}
	}
}

func TestALiveReadLooksWhereverAKeyWasPut(t *testing.T) {
	t.Parallel()
	r := daemontest.Start(t, daemontest.Config)
	r.Stop()
	r.Configure(strings.Replace(daemontest.Config, "partitions: 2", "partitions: 4", 1))
	r.Start()
	for n := range 8 {
		r.Write(fmt.Sprintf("coils,k=PF%d value=%d", n, n))
	}
	r.AwaitPublished()
	for n := range 8 {
		r.ExpectValues(fmt.Sprintf("coils?from=-1h&live=true&key=PF%d", n), n, n+1)
	}
}

func TestValuesOfTwoUnitsNeverShareAColumnInSilence(t *testing.T) {
	t.Parallel()
	const config = "topics: {m.d.out: {class: measurement, key: k, fields: {volts: {type: int64, unit: V}, amps: {type: int64, unit: %s}}}}"
	r := daemontest.Start(t, fmt.Sprintf(config, "A"))
	r.Write("m.d.out,k=a volts=1,amps=1000 1")
	r.Configure(fmt.Sprintf(config, "kA"))
	r.Reload(t.Context())
	r.Write("m.d.out,k=a volts=1,amps=1 2")
	r.Refused("GET", "/v1/samples/m.d.out", "", 400, "narrow the window")
	if got := r.Column("m.d.out?from=2", "amps"); !slices.Equal(got, []string{"1"}) {
		t.Errorf("one side of the change gives %v", got)
	}
}

type sample struct {
	key         string
	time, value int
}

// The values count up in the order of writing, so a stable sort by time is also the order of ties.
func TestRandomReadsEqualASortedSlice(t *testing.T) {
	t.Parallel()
	testenv.Seeds(t, 3, func(t *testing.T, random *rand.Rand) {
		t.Parallel()
		r, keys := daemontest.Start(t, daemontest.Config), []string{"a", "b", "c", "d"}
		var all []sample
		for round := range 6 {
			var lines strings.Builder
			for n := range 4 + random.IntN(400) {
				s := sample{keys[n%len(keys)], random.IntN(1000), len(all)}
				all = append(all, s)
				fmt.Fprintf(&lines, "coils,k=%s value=%d %d\n", s.key, s.value, s.time)
			}
			r.Write(lines.String())
			if round%2 == 1 {
				r.Flush()
			}
			for range 15 {
				random.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
				from := random.IntN(1000)
				checkRead(t, r, all, keys[:1+random.IntN(len(keys))], from, from+random.IntN(300), random.IntN(2) == 0)
			}
		}
	})
}

func checkRead(t *testing.T, r *daemontest.Rig, all []sample, keys []string, from, to int, previous bool) {
	t.Helper()
	all = slices.Clone(all)
	slices.SortStableFunc(all, func(a, b sample) int { return a.time - b.time })
	var want []string
	for _, key := range keys {
		var before, within []string
		for _, s := range all {
			if s.key == key && s.time < from && previous {
				before = []string{strconv.Itoa(s.value)}
			} else if s.key == key && from <= s.time && s.time < to {
				within = append(within, strconv.Itoa(s.value))
			}
		}
		want = slices.Concat(want, before, within)
	}
	path := fmt.Sprintf("coils?key=%s&from=%d&to=%d&previous=%t", strings.Join(keys, "&key="), from, to, previous)
	if got := r.Column(path, "value"); !slices.Equal(got, want) {
		t.Fatalf("%s gives\n%v, want\n%v", path, got, want)
	}
}
