package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"sort"
	"strings"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/base/formatversion"
)

// A machine has two journals, whose names end in these. No topic can have such a name.
const (
	CorrectionsSuffix = ".corrections"
	CatalogueSuffix   = ".catalogue"
)

func isJournal(folder string) bool {
	_, rest, _ := strings.Cut(folder, ".")
	return "."+rest == CorrectionsSuffix || "."+rest == CatalogueSuffix
}

// JournalReader keeps what a journal's entries say.
type JournalReader interface {
	// Take gets each entry once, in order.
	Take(*Entry) error
	// Reset forgets them all.
	Reset()
}

// Journal is a list of small facts that only grows, with a numbered file in the store for each. A file is created only if
// it is absent, so every daemon of an archive sees one order. A copy on local disk serves while the store is away.
// It is safe for concurrent use.
type Journal struct {
	archive *Archive
	name    string
	reader  JournalReader
	copy    journalCopy

	turn chan struct{} // guards the rest, and can be given up on
	// last is the latest entry taken. It has the number 0 while there is none.
	last   Entry
	loaded bool
	// comparedIn is the archive's era, counted from 1, in which the store was last found to have all the entries taken.
	comparedIn int64
}

// Journal returns the one with a name, without contacting the store.
func (a *Archive) Journal(name string, reader JournalReader) *Journal {
	return &Journal{archive: a, name: name, reader: reader, copy: journalCopy(filepath.Join(a.IndexFolder, name+".jsonl")), turn: make(chan struct{}, 1)}
}

func (j *Journal) inTurn(ctx context.Context, work func() error) error {
	select {
	case j.turn <- struct{}{}:
		defer func() { <-j.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if !j.loaded {
		j.loaded = true
		for entry := range j.copy.entries() {
			if j.take(entry) != nil {
				break // the store has the rest, and says what is wrong with it
			}
		}
	}
	return work()
}

func (j *Journal) take(entry *Entry) error {
	if entry.Number != j.last.Number+1 || entry.Follows != j.last.sum {
		return damagedEntry(entryName(j.name, j.last.Number+1), "does not follow the one before it")
	}
	if err := j.reader.Take(entry); err != nil {
		return damagedEntry(entryName(j.name, entry.Number), "cannot be read: "+err.Error())
	}
	j.last = Entry{Number: entry.Number, At: entry.At, sum: entry.sum}
	return nil
}

// Refresh takes the entries that are new in the store. While that is away, it succeeds if it has all that this daemon has ever seen there.
func (j *Journal) Refresh(ctx context.Context) error {
	return j.inTurn(ctx, func() error {
		err := j.refresh(ctx)
		if seen, asked := j.archive.memory.identity().Journals[j.name]; errors.Is(err, ErrAway) && ctx.Err() == nil && asked && seen <= j.last.Number {
			return nil
		}
		return err
	})
}

func (j *Journal) refresh(ctx context.Context) error {
	a := j.archive
	era := a.era.Load() + 1
	if j.comparedIn == era {
		if _, err := a.Store.Size(ctx, entryName(j.name, j.last.Number+1)); errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return a.noteAway(ctx, err)
		}
	}
	if err := a.Check(ctx); err != nil {
		return err
	}
	err := j.catchUp(ctx, j.comparedIn != era)
	if err == nil {
		j.comparedIn = era
		return a.memory.advanceJournal(j.name, j.last.Number)
	} else if errors.Is(err, coldfile.ErrDamaged) || errors.Is(err, formatversion.ErrNewer) {
		j.comparedIn = 0
		return err
	}
	return a.noteAway(ctx, err)
}

func (j *Journal) catchUp(ctx context.Context, compare bool) error {
	const fetchers = 16
	from := j.last.Number + 1
	if compare {
		from = 1
	}
	files, err := listEntries(ctx, j.archive.Store, j.name, from)
	if err == nil && compare {
		err = j.compare(ctx, files)
	}
	if err != nil {
		return err
	}
	files = slices.DeleteFunc(files, func(file entryFile) bool { return file.number <= j.last.Number })
	for step := range slices.Chunk(files, fetchers) {
		entries, err := fetchEntries(ctx, j.archive.Store, j.name, step)
		for i := 0; err == nil && i < len(entries); i++ {
			if entries[i].Number != j.last.Number+1 {
				return damagedEntry(entryName(j.name, j.last.Number+1), "is missing")
			} else if err = j.take(entries[i]); err == nil {
				j.copy.add(entries[i])
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// compare makes sure that the store has the entries that were taken. A daemon puts back those that it lacks, as an adopted
// store may. If it has other entries, those count.
func (j *Journal) compare(ctx context.Context, files []entryFile) error {
	shared := files[:sort.Search(len(files), func(i int) bool { return files[i].number > j.last.Number })]
	latest, err := fetchEntries(ctx, j.archive.Store, j.name, shared[max(len(shared)-1, 0):])
	if err != nil {
		return err
	}
	if int64(len(shared)) == j.last.Number && (len(latest) == 0 || latest[0].sum == j.last.sum) {
		return nil
	}
	if isDaemon := j.archive.Memory != ""; isDaemon && j.copy.reaches(j.last) && (len(latest) == 0 || j.copy.reaches(*latest[0])) {
		return j.putBack(ctx, shared)
	}
	j.reader.Reset()
	j.copy.discard()
	j.last = Entry{}
	return nil
}

func (j *Journal) putBack(ctx context.Context, present []entryFile) error {
	for entry := range j.copy.entries() {
		if len(present) > 0 && present[0].number == entry.Number {
			present = present[1:]
		} else if err := j.put(ctx, entry); err != nil && !errors.Is(err, ErrConflict) {
			return err
		}
	}
	return nil
}

// put refuses to begin an archive for a daemon that does not tier, since its store may well be a folder that no other host sees.
func (j *Journal) put(ctx context.Context, entry *Entry) error {
	if a := j.archive; !a.Writes && a.memory.identity().ID == "" {
		return errors.New("this daemon's cold store holds no archive: check that cold.url is that of the daemon which tiers, and that it is mounted")
	}
	return j.archive.Put(ctx, entryName(j.name, entry.Number), entry.text)
}

// Append durably adds an entry, whose body is text and numbers, and returns its number. Unless after is negative, it
// fails with ErrConflict if the journal has another count of entries than that.
func (j *Journal) Append(ctx context.Context, after int64, by, why string, body any) (number int64, err error) {
	err = j.inTurn(ctx, func() error {
		for {
			if err := cmp.Or(j.archive.Check(ctx), j.refresh(ctx)); err != nil {
				return err
			} else if after >= 0 && j.last.Number != after {
				return ErrConflict
			}
			entry, err := newEntry(&j.last, by, why, body)
			if err != nil {
				return err
			}
			if stored, err := j.store(context.WithoutCancel(ctx), entry); stored || err != nil {
				number = entry.Number
				return err
			}
		}
	})
	return number, err
}

// store reports whether an entry became the next, and not another daemon's.
func (j *Journal) store(ctx context.Context, entry *Entry) (stored bool, err error) {
	if err = j.put(ctx, entry); err != nil {
		// The store may have taken it although its answer was lost.
		found, unread := fetchEntries(ctx, j.archive.Store, j.name, []entryFile{{entry.Number, int64(len(entry.text))}})
		if ours := unread == nil && found[0].sum == entry.sum; !ours && errors.Is(err, ErrConflict) {
			return false, nil
		} else if !ours {
			return false, fmt.Errorf("write to the cold store: %w", err)
		}
	}
	if err := j.take(entry); err != nil {
		return true, err
	}
	j.copy.add(entry)
	return true, j.archive.memory.advanceJournal(j.name, entry.Number)
}
