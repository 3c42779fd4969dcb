package replay

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ingestd/ingestd/internal/archive/notes"
	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/topology"
)

const (
	journalBookmark = "replay"
	// Version 1 had a bookmark for each queue, with this before the topic's name.
	firstBookmarks = "replayed."
	// receiptPrefix also makes a receipt longer than that of a request, so neither is taken for the other.
	receiptPrefix = "replay step "
)

// marks says which letters of one queue the replays have dealt with, by their numbers.
type marks struct {
	// Taken has the letters that were replayed, or passed over because they can never be.
	Taken sequence.Set `json:"taken,omitempty"`
	// Stale has the stale updates that were replayed. Those in Taken were only passed over, and wait for a history.
	Stale sequence.Set `json:"stale,omitempty"`
}

// queueMarks holds marks by the name of the queue, since each queue numbers its own letters.
type queueMarks map[string]marks

func (q queueMarks) of(queue string) marks {
	found := q[queue]
	if found.Taken == nil || found.Stale == nil {
		found = marks{found.Taken.Clone(), found.Stale.Clone()}
		q[queue] = found
	}
	return found
}

func (q queueMarks) include(other queueMarks) {
	for queue, added := range other {
		q.of(queue).Taken.Include(added.Taken)
		q.of(queue).Stale.Include(added.Stale)
	}
}

func covers(set, other sequence.Set) bool {
	for source, ranges := range other {
		if slices.ContainsFunc(ranges, func(numbers sequence.Range) bool { return !set.Contains(source, numbers) }) {
			return false
		}
	}
	return true
}

// Journal makes each step of a replay happen once, and remembers the letters that were replayed.
//
// A step writes to several logs, and a crash can part those writes. So the journal first saves all of the step's entries
// as an intent, and each log gets its entries behind a receipt. After a crash, the logs that lack the receipt get theirs then.
type Journal struct {
	spool     *spool.Spool
	bookmarks jsonfile.Folder

	mu    sync.Mutex
	saved journalFile
	// unwritten has the intent's entries that are not yet durable, by log.
	unwritten map[string]*spool.Batch
}

type journalFile struct {
	Marks  queueMarks `json:"marks"`
	Intent *intent    `json:"intent,omitempty"`
}

type intent struct {
	Receipt string     `json:"receipt"`
	Marks   queueMarks `json:"marks"`
	// Entries is by log, as spool.Batch.Bytes returns them, and Sum is their checksum.
	Entries map[string][]byte `json:"entries"`
	Sum     uint32            `json:"crc32"`
}

func (i *intent) sum() (sum uint32) {
	for _, log := range slices.Sorted(maps.Keys(i.Entries)) {
		sum = crc32.Update(sum, crc32.IEEETable, i.Entries[log])
	}
	return sum
}

// OpenJournal finishes the step that a crash broke off, if any. Nothing else may write to
// the spool yet, and the ledger must recover the logs afterwards, so that it claims the step's samples.
func OpenJournal(s *spool.Spool, bookmarks jsonfile.Folder) (*Journal, error) {
	j := &Journal{spool: s, bookmarks: bookmarks, saved: journalFile{Marks: queueMarks{}}}
	if err := errors.Join(bookmarks.Load(journalBookmark, &j.saved), j.loadFirstBookmarks()); err != nil {
		return nil, err
	}
	if j.saved.Intent != nil {
		if err := j.recoverIntent(); err != nil {
			return nil, fmt.Errorf("finish the replay of dead letters that was broken off: %w", err)
		}
	}
	return j, nil
}

func (j *Journal) loadFirstBookmarks() error {
	names, err := j.bookmarks.Names()
	for _, name := range names {
		topic, isMarks := strings.CutPrefix(name, firstBookmarks)
		if !isMarks {
			continue
		}
		if topic == "unrouted" {
			topic = ""
		}
		var taken sequence.Set
		err = errors.Join(err, j.bookmarks.Load(name, &taken))
		j.saved.Marks.of(topology.DeadLetterName(topic)).Taken.Include(taken)
	}
	return err
}

func (j *Journal) recoverIntent() error {
	intent := j.saved.Intent
	j.unwritten = map[string]*spool.Batch{}
	for name, entries := range intent.Entries {
		log := j.spool.Log(name)
		batch, whole := log.BatchOf(entries)
		if !whole || intent.Sum != intent.sum() {
			return fmt.Errorf("the bookmark %s.json in %s is damaged: remove it to go on, and a later replay may repeat its last letters", journalBookmark, j.bookmarks)
		}
		receipts, err := log.RecoverReceipts()
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(receipts, func(receipt []byte) bool { return string(receipt) == intent.Receipt }) {
			j.unwritten[name] = batch
		}
	}
	return j.finish()
}

// commit durably writes a step's samples and new letters, and marks its letters. If the samples find no room, it does nothing.
// After any other error the step stays as the intent, and the next replay or start finishes it.
func (j *Journal) commit(taken queueMarks, samples, letters []*spool.Batch) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	intent := &intent{Receipt: receiptPrefix + rand.Text(), Marks: taken, Entries: map[string][]byte{}}
	unwritten := map[string]*spool.Batch{}
	for _, batch := range slices.Concat(samples, letters) {
		batch.Enclose([]byte(intent.Receipt))
		intent.Entries[batch.Log.Topic()], unwritten[batch.Log.Topic()] = batch.Bytes(), batch
	}
	intent.Sum = intent.sum()
	// An intent whose saving failed may be on the disk all the same, so it is kept in memory too.
	j.saved.Intent, j.unwritten = intent, unwritten
	if err := j.save(); err != nil {
		return err
	}
	err := j.spool.Append(samples...)
	someWritten := slices.ContainsFunc(samples, func(batch *spool.Batch) bool { return batch.Size() == 0 })
	if errors.Is(err, spool.ErrFull) && !someWritten {
		if j.bookmarks.Save(journalBookmark, journalFile{Marks: j.saved.Marks}) == nil {
			j.saved.Intent, j.unwritten = nil, nil
		}
		return err
	}
	return j.finish()
}

// resume finishes a step that an earlier replay could not.
func (j *Journal) resume() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.saved.Intent == nil {
		return nil
	}
	if err := j.save(); err != nil {
		return err
	}
	return j.finish()
}

// finish writes what is left of the intent, past the spool's limit if need be, and then lets it go.
func (j *Journal) finish() (err error) {
	intent := j.saved.Intent
	for _, name := range slices.Sorted(maps.Keys(intent.Entries)) {
		var failure error
		if batch := j.unwritten[name]; batch != nil {
			failure = cmp.Or(j.spool.Overdraw(batch), batch.Log.Sync())
		}
		if failure == nil { // its receipt may have left the spool by the time that the rest can be written
			delete(intent.Entries, name)
			delete(j.unwritten, name)
		}
		err = errors.Join(err, failure)
	}
	intent.Sum = intent.sum()
	if err == nil {
		j.saved.Marks.include(intent.Marks)
		j.saved.Intent = nil
	}
	return errors.Join(err, j.save())
}

func (j *Journal) save() error { return j.bookmarks.Save(journalBookmark, &j.saved) }

// marks returns a copy of all that this daemon and the archive's notes know.
func (j *Journal) marks(book *notes.Book) queueMarks {
	known := notedIn(book)
	j.mu.Lock()
	defer j.mu.Unlock()
	known.include(j.saved.Marks)
	return known
}

func notedIn(book *notes.Book) queueMarks {
	noted := queueMarks{}
	for _, note := range book.Of(notes.Replayed) {
		var each queueMarks
		_ = json.Unmarshal(note.Body, &each) // a note that says something else marks nothing
		noted.include(each)
	}
	return noted
}

// Note makes a note of the marks that no note has yet, so that they reach the cold store with the letters.
func (j *Journal) Note(book *notes.Book) error {
	noted, news := notedIn(book), queueMarks{}
	j.mu.Lock()
	defer j.mu.Unlock()
	for queue, own := range j.saved.Marks {
		if !covers(noted[queue].Taken, own.Taken) || !covers(noted[queue].Stale, own.Stale) {
			news[queue] = own
		}
	}
	if len(news) == 0 {
		return nil
	}
	return book.Add(notes.New(notes.Replayed, time.Now().UnixNano(), "replay", "", news))
}
