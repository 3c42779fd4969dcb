package replay

import (
	"errors"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/ingestd/ingestd/internal/archive/notes"
	"github.com/ingestd/ingestd/internal/base/disk/simdisk"
	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/base/metrics"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/config"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/eventfeed"
	"github.com/ingestd/ingestd/internal/ingest/ingesttest"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/topology/access"
)

const twoTopics = `
topics:
  m.d.a: {class: measurement, key: k, aliases: [a], fields: {v: {type: int64}}}
  m.d.b: {class: measurement, key: k, aliases: [b], fields: {v: {type: int64}}}
  com.lab.door.opened: {class: event}
`

// host is a data directory, with the spool on a disk that can die at any operation.
type host struct {
	t       *testing.T
	config  *config.Config
	disk    *simdisk.Disk
	folder  string
	maxSize int64
	queues  *Queues
}

type anyDamage struct{}

func (anyDamage) Synced(string, int)                 {}
func (anyDamage) Damaged(string, int64, bool, error) {}

func newHost(t *testing.T, random *rand.Rand) *host {
	slog.SetLogLoggerLevel(slog.LevelError)
	return &host{t: t, config: ingesttest.Config(t, twoTopics), disk: simdisk.New(random), folder: t.TempDir(), maxSize: 1 << 30}
}

// start does what a daemon's start does for replays.
func (h *host) start() error {
	s, err := spool.Open(spool.Options{FS: h.disk, Folder: "/spool", MaxSize: h.maxSize, Observer: anyDamage{}})
	if err != nil {
		return err
	}
	book, err := notes.Open(jsonfile.Folder(filepath.Join(h.folder, "notes")), nil)
	testenv.Must(h.t, err)
	journal, err := OpenJournal(s, jsonfile.Folder(h.folder))
	if err != nil {
		return err
	}
	m := metrics.New()
	intake := &ingest.Intake{
		Rules: func() *ingest.Rules { return h.config.Rules }, Spool: s, Metrics: m,
		Letters: &deadletter.Writer{Spool: s, Metrics: m}, Timeline: new(shot.Registry).Timeline,
	}
	h.queues = &Queues{Intake: intake, Events: &eventfeed.Feed{Intake: intake}, Journal: journal, Notes: book, Principals: func() *access.Table { return nil }}
	return journal.Note(book)
}

// replay takes letters as if they were the unrouted queue, in steps of three.
func (h *host) replay(letters ...*deadletter.Letter) (Result, error) {
	r := &run{Queues: h.queues, request: &Request{}, known: h.queues.Journal.marks(h.queues.Notes)}
	r.step = r.newStep()
	for i, letter := range letters {
		stamp := record.Stamp{Source: "s", Numbers: sequence.Range{From: uint64(i), To: uint64(i + 1)}}
		err := r.take(h.t.Context(), topology.Unrouted, letter, stamp)
		if err == nil && i%3 == 2 {
			err = r.commit()
		}
		if err != nil {
			return r.result, err
		}
	}
	err := r.commit()
	return r.result, err
}

func lines(texts ...string) (letters []*deadletter.Letter) {
	for _, text := range texts {
		letters = append(letters, &deadletter.Letter{Value: []byte(text), Origin: record.Origin{Feed: record.HTTPFeed, Format: record.LineProtocolFormat}})
	}
	return letters
}

func TestAReplayStoresEachLetterOnceWhereverItIsKilled(t *testing.T) {
	t.Parallel()
	// The first step writes to five logs, and one of its letters is stored in part and refused in part.
	letters := lines("a,k=1 v=1,w=1", "b,k=2 v=2", "", "c,k=3 v=3", "a,k=4 v=4")
	letters[2].Format, letters[2].Value = record.CloudEventFormat, []byte(`{"specversion":"1.0","type":"com.lab.door.opened","source":"d","id":"1","subject":"e","data":5}`)
	for life, killed := 0, true; killed; life++ {
		h := newHost(t, rand.New(rand.NewPCG(uint64(life), 0)))
		testenv.Must(t, h.start())
		h.disk.Live(life)
		_, err := h.replay(letters...)
		killed = err != nil
		for _, nextLife := range []int{life % 7, -1} { // the first start after the crash may die too
			if life%2 == 0 {
				h.disk.CutPower()
			}
			h.disk.Live(nextLife)
			err = h.start()
		}
		testenv.Must(t, err)
		_, err = h.replay(letters...)
		testenv.Must(t, err)
		found := ingesttest.Read(t, h.queues.Intake.Spool)
		ingesttest.Equal(t, found.Samples, "e 5", "1 1", "4 4", "2 2")
		ingesttest.Equal(t, found.Letters, "undeclared_field a,k=1 v=1,w=1", "undeclared_topic c,k=3 v=3")
		if t.Failed() || !killed && life < 20 {
			t.Fatalf("the disk died after %d operations, which killed the replay: %t", life, killed)
		}
	}
}

func TestAReplayThatFindsNoRoomLeavesItsLettersForLater(t *testing.T) {
	t.Parallel()
	h, letters := newHost(t, rand.New(rand.NewPCG(1, 1))), lines("a,k=1 v=1", "a,k=2 v=2", "a,k=3 v=3", "a,k=4 v=4")
	h.maxSize = 1000
	testenv.Must(t, h.start())
	if result, err := h.replay(letters...); !errors.Is(err, spool.ErrFull) || result.Replayed != 3 {
		t.Fatalf("replayed %+v, with the error %v", result, err)
	}
	h.maxSize = 1 << 30
	testenv.Must(t, h.start())
	if result, err := h.replay(letters...); err != nil || result.Replayed != 1 {
		t.Fatalf("replayed %+v, with the error %v", result, err)
	}
	ingesttest.Equal(t, ingesttest.Read(t, h.queues.Intake.Spool).Samples, "1 1", "2 2", "3 3", "4 4")
}

func TestALetterThatIsHeldLeavesNothingInItsStep(t *testing.T) {
	t.Parallel()
	h, letters := newHost(t, rand.New(rand.NewPCG(1, 1))), lines("b,k=1 v=1", "b,k=1 v=2", "a,k=3 v=3\nb,k=3 v=3", "a,k=4 v=4")
	testenv.Must(t, h.start())
	var principals access.Table
	testenv.Must(t, principals.Add(&access.Principal{Name: "all", Roles: []access.Role{"sender"}}, "one"))
	testenv.Must(t, principals.Add(&access.Principal{Name: "few", Roles: []access.Role{"sender"}, Topics: []topology.Pattern{"m.d.a"}}, "two"))
	h.queues.Principals = func() *access.Table { return &principals }
	for i, sender := range []string{"all", "few", "few", "gone"} {
		letters[i].Sender = sender
	}
	result, err := h.replay(letters...)
	if want := (Result{Replayed: 1, Held: 3, HeldBecause: "its sender, few, may not write to m.d.b"}); err != nil || result != want {
		t.Errorf("replayed %+v, with the error %v", result, err)
	}
	found := ingesttest.Read(t, h.queues.Intake.Spool)
	ingesttest.Equal(t, append(found.Samples, found.Letters...), "1 1")
}

func TestTheBookmarkOfVersion1IsHonouredAndNoted(t *testing.T) {
	t.Parallel()
	h := newHost(t, rand.New(rand.NewPCG(1, 1)))
	testenv.Must(t, os.WriteFile(filepath.Join(h.folder, "replayed.unrouted.json"), []byte(`{"version":1,"value":{"s":[{"from":0,"to":1}]}}`), 0o600))
	testenv.Must(t, h.start())
	testenv.Must(t, os.Remove(filepath.Join(h.folder, "replayed.unrouted.json"))) // as on a new host, which has only the notes
	testenv.Must(t, h.start())
	_, err := h.replay(lines("a,k=1 v=1", "a,k=2 v=2")...)
	testenv.Must(t, err)
	ingesttest.Equal(t, ingesttest.Read(t, h.queues.Intake.Spool).Samples, "2 2")
}
