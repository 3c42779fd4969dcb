package state

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/archive/notes"
	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/base/scratch"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/spool/ledger"
	"github.com/ingestd/ingestd/internal/topology"
)

// errNeverAsked marks a cold store that is away, and of which this daemon does not know whether it has any state of the topic.
var errNeverAsked = errors.New("it may hold state that Kafka lacks")

// errNeedsSaved marks a table that has been read, but may lack what only the state files have.
var errNeedsSaved = errors.New("the saved state is needed")

// Options configures a keeper.
type Options struct {
	// Topic is the name that records and files are stored under.
	Topic    string
	Topology func() *topology.Topology
	// KeeperOf returns the keeper of one of the topic's former names.
	KeeperOf func(topic string) *Keeper
	Cluster  *kafka.Cluster
	// KafkaUp reports whether Kafka answered when it was last asked.
	KafkaUp func() bool
	// Archive is nil for a daemon that has no cold store.
	Archive *archive.Archive
	Notes   *notes.Book
	Spool   *spool.Spool
	Scratch *scratch.Space
	Book    *ledger.Book
	// Verify returns once Kafka is seen to have all that the spool keeps of the topic, and every loss has raised the book's alarm.
	Verify    func(context.Context) error
	Letters   *deadletter.Writer
	Bookmarks jsonfile.Folder
	// Alone reports whether no other daemon is known to take a topic's updates, and Elsewhere returns what their spools may hold of it.
	Alone     func(topic string) bool
	Elsewhere func(topic string) []loss.Lack
	// FalseStamp, if set, is told when another writer has used this daemon's numbers.
	FalseStamp func(name string, problem error)
	// Writes is set for a daemon that may publish, and Saves for one that writes to the cold store.
	Writes, Saves bool
}

// Keeper holds the current state of one topic. It is safe for concurrent use.
type Keeper struct {
	Options
	// provers needs no lock, since only one goroutine reads records at a time.
	provers record.OwnProvers
	log     *spool.Log
	// refreshing is held while the table is brought up to date, and only its holder changes the table.
	// filing is held while state files are read or written, and auditing while claims are judged.
	refreshing, filing, auditing *semaphore.Weighted
	saved                        atomic.Pointer[savedState] // nil until the cold store has answered
	otherCluster                 atomic.Pointer[error]      // set from meeting another cluster until the right one answers
	schedule                     schedule
	bookmark                     bookmarkFile

	upkeep sync.Mutex // guards the next two fields, and is taken before mu
	// refreshedUpTo is the position in the log after the keys that were last published again.
	refreshedUpTo spool.Position
	// bookmarked is the table as the bookmark has it.
	bookmarked tableStage

	mu    sync.Mutex
	table *table // nil until the topic has been read to its end
	// savedAlone stands in for it meanwhile, once a read has needed that.
	savedAlone *table
}

// NewKeeper contacts nobody.
func NewKeeper(options Options) *Keeper {
	return &Keeper{
		Options: options, log: options.Spool.Log(options.Topic),
		refreshing: semaphore.NewWeighted(1), filing: semaphore.NewWeighted(1), auditing: semaphore.NewWeighted(1),
		bookmark: bookmarkFile{folder: options.Bookmarks, name: "state." + options.Topic},
	}
}

// declared returns the topic as the config has it now, or nil, and whether the keeper's name is a former one of it.
func (k *Keeper) declared() (topic *topology.Topic, former bool) {
	if current := k.Topology().Lookup(k.Topic); current != nil {
		for _, topic := range current.WithFormer() {
			if topic.Name == k.Topic {
				return topic, topic != current
			}
		}
	}
	return nil, false
}

// hasHistory is true of a topic that is no longer declared, so that none of its updates is refused on a guess.
func (k *Keeper) hasHistory() bool {
	topic, _ := k.declared()
	return topic == nil || topic.Tiered()
}

// isShots reports whether the topic holds shots. Those come back from their history, and have no state files.
func (k *Keeper) isShots() bool {
	machine, _, _ := strings.Cut(k.Topic, ".")
	return k.Topic == topology.ShotsName(machine)
}

func (k *Keeper) hasFiles() bool { return k.Archive != nil && !k.isShots() }

func (k *Keeper) formerKeepers() (keepers []*Keeper) {
	if topic, _ := k.declared(); topic != nil {
		for _, former := range topic.Former {
			keepers = append(keepers, k.KeeperOf(former.Name))
		}
	}
	return keepers
}

// InUse reports whether the topic is declared as one of state, or has had state in the spool.
func (k *Keeper) InUse() bool {
	if topic, _ := k.declared(); topic != nil {
		return topic.Class == topology.State
	}
	_, loaded := k.Changes()
	return loaded
}

// Changes returns a number that grows as the state changes, and whether the topic has ever been read to its end.
func (k *Keeper) Changes() (changes int, loaded bool) {
	k.inspect(func(t *table) { changes, loaded = t.changes, true })
	return changes, loaded
}

// inspect calls a function with the table, if there is one yet.
func (k *Keeper) inspect(look func(*table)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.table != nil {
		look(k.table)
	}
}

// Follow does a keeper's regular work once. It keeps the table near the topic's end, so that it is
// ready for a reader, an outage or a new session, looks for losses, and has Kafka's log mended.
func (k *Keeper) Follow(ctx context.Context) error {
	const auditPatience = 5 * time.Second
	confirmed := k.log.Confirmed()
	if err := k.refresh(ctx); err != nil {
		return err
	}
	if err := k.publishAgain(confirmed); err != nil {
		return err
	}
	auditing, cancel := context.WithTimeout(ctx, auditPatience)
	defer cancel()
	if err := k.audit(auditing, confirmed); err != nil && auditing.Err() == nil { // a publisher that is held up says so itself
		return err
	}
	return k.releaseClaims()
}

// publishAgain has the state of each key published that a consumer or compaction would otherwise get wrong.
// That goes through the spool, so that it overtakes no update.
// The table has been refreshed since the log was confirmed up to the given position.
func (k *Keeper) publishAgain(confirmed spool.Position) error {
	k.upkeep.Lock()
	defer k.upkeep.Unlock()
	const mostAtOnce = 50_000
	topic, former := k.declared()
	if !k.Writes || k.log.Unconfirmed() > spool.OrdinaryEntrySize || confirmed < k.refreshedUpTo {
		return nil
	}
	partitions := map[string]int32{}
	k.inspect(func(t *table) {
		if k.log.Written() > 0 { // only a daemon that writes to the topic mends its order
			maps.Copy(partitions, t.overtaken)
		}
		if topic == nil || former || !t.complete {
			return
		}
		for key := range t.unpublished.From("") {
			if partitions[key] = kafka.PartitionOf(key, topic.Partitions); len(partitions) >= mostAtOnce {
				break
			}
		}
	})
	if len(partitions) == 0 {
		return nil
	}
	batch := &spool.Batch{Log: k.log}
	for key, partition := range partitions {
		if err := batch.Add(&spool.Draft{Kind: spool.StateRefresh, Partition: partition, Key: key}); err != nil {
			return err
		} else if batch.Size() >= spool.OrdinaryEntrySize {
			break
		}
	}
	err := k.Spool.Append(batch)
	k.refreshedUpTo = k.log.Written()
	return err
}

// Needed returns the records of the topic's log that its state depends on: the last one of each key, but for the
// tombstones whose deletion a state file has. They can be gone through more than once, and end with any failure to read them.
func (k *Keeper) Needed(ctx context.Context) (iter.Seq2[*kgo.Record, error], error) {
	if err := k.refresh(ctx); err != nil && !errors.Is(err, errNeedsSaved) {
		return nil, err
	}
	saved := cmp.Or(k.saved.Load(), &savedState{})
	var keys keyView
	k.inspect(func(t *table) { keys = t.keys.view() })
	deletionIsUnsaved := func(key string) bool {
		inFile := saved.keys.get(key)
		return k.hasFiles() && utf8.ValidString(key) && (inFile.current() == nil || inFile.live())
	}
	// Once the other records are deleted, only the bookmark tells that their updates had arrived.
	_, err := k.bookmarkTable(true)
	return func(yield func(*kgo.Record, error) bool) {
		for key, records := range keys.from("") {
			if r := records.latest; r != nil && (r.Value != nil || deletionIsUnsaved(key)) && !yield(r, nil) {
				return
			}
		}
		if err := keys.Err(); err != nil {
			yield(nil, err)
		}
	}, err
}

// Current returns a key's state as far as the topic has been read, or nil if it has none. It asks nobody.
// Known is false while the table is not loaded, or may lack state that only the cold store has.
func (k *Keeper) Current(key string) (current *record.State, known bool) {
	var r *kgo.Record
	k.inspect(func(t *table) { r, known = t.current(key), t.complete && t.err() == nil })
	if r != nil && r.Value != nil {
		current, _ = record.DecodeState(r) // a forgery is no state
	}
	return current, known
}

// CatchUp reads the topic to its end.
func (k *Keeper) CatchUp(ctx context.Context) error { return k.refresh(ctx) }
