package model

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

// aliases has a name for each topic that outlasts a rename.
var aliases = map[kind]string{coils: "coils", plug: "plug", counts: "m.d.counts"}

// site is the condition of the daemon's surroundings.
type site struct {
	renamed bool
	reloads int

	brokerStopped, brokerForeign bool
	brokerBackup                 string

	// storeElsewhere is where the real cold store is, while an empty or older one has its place.
	storeElsewhere, storeBackup string
}

func (s *site) kafkaAway() bool { return s.brokerStopped || s.brokerForeign }
func (s *site) storeAway() bool { return s.storeElsewhere != "" }
func (s *site) well() bool      { return !s.kafkaAway() && !s.storeAway() }

// config has a grace of an hour, so that the spool forgets only when the model says so.
func (s *site) config() string {
	name, formerNames := "m.d.coils", "coils"
	if s.renamed {
		name, formerNames = "m.d.currents", "coils, m.d.coils"
	}
	return fmt.Sprintf(`
spool: {max_size: 256MiB, grace: 1h}
batch: {linger: %dms}
topics:
  %s: {class: measurement, key: k, aliases: [%s], partitions: 2, fields: {value: {type: int64}}}
  m.d.plug: {class: state, key: k, aliases: [plug], partitions: 1, tier_after: 1h, fields: {value: {type: int64}}}
  m.d.counts: {class: measurement, key: k, partitions: 1, counts: {type: int16}}
feeds:
  digitizer: {type: frames, listen: "tcp://127.0.0.1:0", topic: m.d.counts, sample: int16le, rate: 1000000, anchor: trigger, channels: [{key: a}]}
`, 1+s.reloads%2, name, formerNames)
}

// insist repeats a request for as long as the daemon says that waiting can help.
func (d *day) insist(path, body string) {
	d.T.Helper()
	answer := d.Try(http.MethodPost, path, body)
	for giveUp := time.Now().Add(patience); answer.Status == http.StatusServiceUnavailable && time.Now().Before(giveUp); time.Sleep(retryAfter) {
		answer = d.Try(http.MethodPost, path, body)
	}
	if answer.Status/100 != 2 {
		d.T.Fatalf("POST %s: %d %s %v", path, answer.Status, answer.Body, answer.Err)
	}
}

func (d *day) flush() bool {
	if !d.site.well() {
		return false
	}
	d.insist("/v1/flush", "")
	d.ledger.flushes++
	for _, b := range d.ledger.batches {
		b.inSavedState = b.inSavedState || b.inKafka || b.inSpool
	}
	return true
}

// stateHeld reports whether updates of the state wait for a cold store that is away, because Kafka has lost what they build on.
func (d *day) stateHeld() bool { return d.site.storeAway() && d.Problem("held in the spool") != "" }

// awaitKafka waits until Kafka has all that the spool does, and returns false if that cannot be now.
func (d *day) awaitKafka() bool {
	if d.site.kafkaAway() {
		return false
	}
	held := false
	d.Eventually("Kafka to have the spool's samples", func() bool {
		held = d.stateHeld()
		return held || d.Status().Spool.Unconfirmed == 0 && d.samplesInKafka() == d.ledger.inKafkaOrSpool()
	})
	for _, b := range d.ledger.batches {
		b.inKafka = b.inKafka || b.inSpool && !held
	}
	return !held
}

func (d *day) restart() bool {
	d.Restart()
	return true
}

func (d *day) endGrace() bool {
	if !d.awaitKafka() {
		return false
	}
	d.Stop()
	d.ForgetSpool()
	for _, b := range d.ledger.batches {
		b.inSpool = false
	}
	d.Start()
	return true
}

func (d *day) reload() bool {
	d.site.reloads++
	d.Configure(d.site.config())
	d.Reload(d.T.Context())
	return true
}

func (d *day) rename() bool {
	if d.site.renamed || !d.site.well() {
		return false
	}
	d.site.renamed = true
	if d.random.IntN(2) == 0 {
		d.reload()
	} else {
		d.Configure(d.site.config())
		d.Restart()
	}
	d.checkEveryRead() // a daemon that has never seen a topic in Kafka cannot know what it holds
	return true
}

func (d *day) stopBroker() bool {
	if d.site.kafkaAway() {
		return false
	}
	d.Broker.Stop()
	d.site.brokerStopped = true
	return true
}

func (d *day) startBroker() bool {
	if !d.site.brokerStopped {
		return false
	}
	d.Broker.Start()
	d.site.brokerStopped = false
	return true
}

func (d *day) backUpBroker() bool {
	if !d.awaitKafka() {
		return false
	}
	d.site.brokerBackup = d.Broker.Backup()
	for _, b := range d.ledger.batches {
		b.inBrokerBackup = b.inKafka
	}
	return true
}

// perhapsStopped changes the surroundings of a daemon that is running, or of one that is not.
func (d *day) perhapsStopped(change func()) {
	if d.random.IntN(2) == 0 {
		d.note("while the daemon is stopped")
		d.Stop()
		defer d.Start()
	}
	change()
}

func (d *day) rollBackBroker() bool {
	if d.site.kafkaAway() || d.site.brokerBackup == "" {
		return false
	}
	d.perhapsStopped(func() { d.Broker.RollBack(d.site.brokerBackup) })
	for _, b := range d.ledger.batches {
		b.inKafka = b.inBrokerBackup
	}
	return true
}

func (d *day) loseBroker(lose func()) bool {
	if !d.awaitKafka() {
		return false
	}
	d.perhapsStopped(lose)
	d.site.brokerBackup = ""
	for _, b := range d.ledger.batches {
		b.inKafka = false
	}
	return true
}

func (d *day) wipeBroker() bool { return d.loseBroker(d.Broker.Wipe) }

func (d *day) replaceBroker() bool {
	if len(d.ledger.batches) == 0 || !d.loseBroker(d.Broker.Replace) {
		return false
	}
	d.site.brokerForeign = true
	d.AwaitProblem("adopt kafka")
	return true
}

func (d *day) adoptBroker() bool {
	if !d.site.brokerForeign {
		return false
	}
	d.insist("/v1/adopt/kafka", `{"confirm": true}`)
	d.site.brokerForeign = false
	return true
}

func (d *day) storeFolder() string { return d.Path("data/cold") }

func (d *day) backUpStore() bool {
	if d.site.storeAway() {
		return false
	}
	d.Stop()
	d.site.storeBackup = daemontest.CopyFolder(d.T, d.storeFolder())
	d.Start()
	return true
}

// swapStore puts another folder in the cold store's place, if it lacks a file that a flush has written.
func (d *day) swapStore(other string) bool {
	if !d.flush() || len(parquetFiles(d.T, other)) >= len(parquetFiles(d.T, d.storeFolder())) {
		return false
	}
	if d.random.IntN(2) == 0 {
		d.measure() // so that not everything is tiered
	}
	d.site.storeElsewhere = filepath.Join(d.T.TempDir(), "cold")
	d.perhapsStopped(func() {
		testenv.Must(d.T, os.Rename(d.storeFolder(), d.site.storeElsewhere))
		testenv.Must(d.T, os.Rename(other, d.storeFolder()))
	})
	d.AwaitProblem("adopt archive")
	return true
}

func (d *day) unmountStore() bool { return d.swapStore(d.T.TempDir()) }

func (d *day) mountOldStore() bool {
	return d.site.storeBackup != "" && d.swapStore(daemontest.CopyFolder(d.T, d.site.storeBackup))
}

func (d *day) putStoreBack() bool {
	if !d.site.storeAway() {
		return false
	}
	d.perhapsStopped(func() {
		testenv.Must(d.T, os.RemoveAll(d.storeFolder()))
		testenv.Must(d.T, os.Rename(d.site.storeElsewhere, d.storeFolder()))
	})
	d.site.storeElsewhere = ""
	return true
}

// adoptStore gives up the real cold store, and goes on with the one that is in its place.
func (d *day) adoptStore() bool {
	if !d.site.storeAway() {
		return false
	}
	d.insist("/v1/adopt/archive", "")
	d.site.storeElsewhere, d.site.storeBackup = "", ""
	for _, b := range d.ledger.batches {
		b.inSavedState = false
	}
	return true
}

func (d *day) acceptGaps() bool {
	if !d.flush() {
		return false
	}
	for _, k := range kinds {
		d.insist("/v1/gaps/"+aliases[k]+"/accept", `{"why": "the disk failed"}`)
	}
	for b, missing := range d.outOfReach() {
		for _, s := range missing {
			b.givenUp[s.value] = true
		}
	}
	for _, b := range d.ledger.stateAtRisk() {
		b.stateGivenUp = true
	}
	return true
}
