package archive

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/base/formatversion"
)

const (
	journalVersion = 1
	entryPattern   = "%010d.json"
	largestEntry   = 8 << 20
)

// ErrEntryTooLarge refuses an entry that readers would have no room for.
var ErrEntryTooLarge = errors.New("its record would take more than 8 MiB, which is the limit: do it in parts")

// Entry is one fact of a journal.
type Entry struct {
	// Number counts from 1. At is later in each entry than in the one before.
	Number int64  `json:"number"`
	At     int64  `json:"at"`
	By     string `json:"by"`
	Why    string `json:"why,omitempty"`
	// Follows is the checksum of the entry before it.
	Follows uint32          `json:"follows"`
	Body    json.RawMessage `json:"body"`

	// text is the entry's file, which is one line, and sum is the checksum in that.
	text []byte
	sum  uint32
}

// envelope is an entry's file.
type envelope struct {
	Version int             `json:"version"`
	Sum     uint32          `json:"crc32"`
	Entry   json.RawMessage `json:"entry"`
}

func entryName(journal string, number int64) string {
	return path.Join(journal, fmt.Sprintf(entryPattern, number))
}

func damagedEntry(name, fault string) error {
	return fmt.Errorf("%s in the cold store %s: %w", name, fault, coldfile.ErrDamaged)
}

func newEntry(last *Entry, by, why string, body any) (e *Entry, err error) {
	e = &Entry{Number: last.Number + 1, At: max(time.Now().UnixNano(), last.At+1), By: by, Why: why, Follows: last.sum}
	if e.Body, err = json.Marshal(body); err != nil {
		return nil, err
	}
	inner, _ := json.Marshal(e) // its body is JSON already
	e.sum = crc32.ChecksumIEEE(inner)
	e.text, _ = json.Marshal(envelope{journalVersion, e.sum, inner})
	if e.text = append(e.text, '\n'); len(e.text) > largestEntry {
		return nil, ErrEntryTooLarge
	}
	return e, nil
}

func parseEntry(name string, text []byte) (*Entry, error) {
	var outer envelope
	err := json.Unmarshal(text, &outer)
	if outer.Version > journalVersion {
		return nil, formatversion.Newer(name, outer.Version, journalVersion)
	}
	e := &Entry{text: text, sum: outer.Sum}
	if err != nil || crc32.ChecksumIEEE(outer.Entry) != outer.Sum || json.Unmarshal(outer.Entry, e) != nil {
		return nil, damagedEntry(name, "fails its checksum")
	}
	return e, nil
}

// entryFile is an entry as a listing shows it.
type entryFile struct{ number, size int64 }

// listEntries returns those of a journal from a number on, in order.
func listEntries(ctx context.Context, store coldstore.Store, journal string, from int64) (files []entryFile, err error) {
	listed, err := store.List(ctx, journal, fmt.Sprintf(entryPattern, from-1))
	for _, each := range listed {
		if number, err := strconv.ParseInt(strings.TrimSuffix(each.Name, ".json"), 10, 64); err == nil && each.Name == fmt.Sprintf(entryPattern, number) {
			files = append(files, entryFile{number, each.Size})
		}
	}
	return files, err
}

func fetchEntries(ctx context.Context, store coldstore.Store, journal string, files []entryFile) ([]*Entry, error) {
	entries := make([]*Entry, len(files))
	fetching, ctx := errgroup.WithContext(ctx)
	for i, file := range files {
		fetching.Go(func() error {
			name := entryName(journal, file.number)
			text, err := coldstore.Get(ctx, store, name, file.size)
			if err == nil {
				entries[i], err = parseEntry(name, text)
			}
			return err
		})
	}
	return entries, fetching.Wait()
}

// journalCopy is the path of a file on local disk with a line for each entry. It is only a cache, so a failure to write it
// is ignored. Several processes may append to it.
type journalCopy string

// entries yields those that follow each other from the first, and passes over torn and repeated lines.
func (c journalCopy) entries() iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		file, err := os.Open(string(c))
		if err != nil {
			return
		}
		defer file.Close()
		lines, last := bufio.NewScanner(file), &Entry{}
		for lines.Buffer(nil, largestEntry+1); lines.Scan(); {
			if len(lines.Bytes()) == 0 {
				continue
			}
			entry, err := parseEntry(string(c), append(bytes.Clone(lines.Bytes()), '\n'))
			if err != nil || entry.Number != last.Number+1 || entry.Follows != last.sum {
				continue
			}
			if last = entry; !yield(entry) {
				return
			}
		}
	}
}

// reaches reports whether the copy has an entry, and so all those before it.
func (c journalCopy) reaches(wanted Entry) bool {
	for entry := range c.entries() {
		if entry.Number == wanted.Number {
			return entry.sum == wanted.sum
		}
	}
	return false
}

// add puts a newline first, so that a torn line cannot spoil this one.
func (c journalCopy) add(entry *Entry) {
	_ = os.MkdirAll(filepath.Dir(string(c)), 0o700)
	if file, err := os.OpenFile(string(c), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err == nil {
		_, _ = file.Write(append([]byte{'\n'}, entry.text...))
		file.Close()
	}
}

func (c journalCopy) discard() { _ = os.Remove(string(c)) }
