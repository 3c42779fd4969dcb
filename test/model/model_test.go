// Package model plays seeded days of operation on a whole daemon, and compares every read with its own ledger of what
// was acknowledged. A read must equal the ledger or fail, and it may fail only where something is really missing.
package model

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

var (
	seeds     = flag.Int("seeds", 6, "how many days to play")
	firstSeed = flag.Int("first-seed", 1, "the seed of the first day")
)

const stepsInDay = 30

func TestMain(m *testing.M) { daemontest.Main(m) }

func TestDays(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			play(newDay(t, uint64(seed)))
		})
	}
}

// day is a site and all that the model knows of it.
type day struct {
	*daemontest.Rig
	random *rand.Rand
	ledger ledger
	site   site
	// history is the steps so far, for the report of a failure.
	history []string
}

func newDay(t *testing.T, seed uint64) *day {
	d := &day{random: rand.New(rand.NewPCG(seed, 0))}
	d.Rig = daemontest.Start(t, d.site.config())
	d.checkEveryRead() // a daemon that has never seen a topic in Kafka cannot know what it holds
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the steps of seed %d:\n%s", seed, strings.Join(d.history, "\n"))
		}
	})
	return d
}

// step is something that may happen in a day. It returns false, having done nothing, if the site does not allow it now.
type step struct {
	name   string
	weight int
	take   func(*day) bool
}

var steps = []step{
	{"measure", 12, (*day).measure},
	{"upload late", 4, (*day).uploadLate},
	{"repeat an upload", 3, (*day).repeatUpload},
	{"update the state", 6, (*day).updateState},
	{"back-fill the state", 3, (*day).backFillState},
	{"fire a shot", 6, (*day).fireShot},
	{"announce a moment", 6, (*day).announceLate},
	{"flush", 6, (*day).flush},
	{"restart", 3, (*day).restart},
	{"let the spool's grace end", 5, (*day).endGrace},
	{"reload", 2, (*day).reload},
	{"rename the topic", 1, (*day).rename},
	{"stop the broker", 2, (*day).stopBroker},
	{"start the broker", 8, (*day).startBroker},
	{"back up the broker", 3, (*day).backUpBroker},
	{"roll the broker back", 4, (*day).rollBackBroker},
	{"empty the broker", 2, (*day).wipeBroker},
	{"replace the broker", 1, (*day).replaceBroker},
	{"adopt the broker", 8, (*day).adoptBroker},
	{"back up the cold store", 3, (*day).backUpStore},
	{"unmount the cold store", 2, (*day).unmountStore},
	{"mount an old copy of the cold store", 4, (*day).mountOldStore},
	{"put the cold store back", 6, (*day).putStoreBack},
	{"adopt the cold store", 3, (*day).adoptStore},
	{"accept the gaps", 2, (*day).acceptGaps},
}

func play(d *day) {
	var weighted []step
	for _, each := range steps {
		for range each.weight {
			weighted = append(weighted, each)
		}
	}
	for taken := 0; taken < stepsInDay && !d.T.Failed(); {
		if d.take(pick(d.random, weighted)) {
			d.checkSomeReads()
			taken++
		}
	}
	if !d.T.Failed() {
		d.endDay()
	}
}

func (d *day) take(next step) bool {
	d.history = append(d.history, next.name)
	if !next.take(d) {
		d.history = d.history[:len(d.history)-1]
		return false
	}
	return true
}

// note adds details to the step under way.
func (d *day) note(format string, args ...any) {
	d.history[len(d.history)-1] += "; " + fmt.Sprintf(format, args...)
}

// endDay mends all that can be mended. Then the status must name a gap exactly if there is one, and with the gaps accepted every read succeeds.
func (d *day) endDay() {
	d.history = append(d.history, "end the day")
	d.startBroker()
	d.adoptBroker()
	d.putStoreBack()
	for d.announceLate() {
		continue
	}
	d.flush()
	d.checkGaps()
	d.checkEveryRead()
	d.acceptGaps()
	d.checkEveryRead()
	d.AwaitWell()
	d.checkParquet()
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }
