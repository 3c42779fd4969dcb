package migrate

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/archive/corrections"
	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/archive/notes"
)

// CopyArchive copies what the destination lacks. It then fails if the source has a damaged file, or lacks a file that was
// not retired and whose loss nobody has accepted.
func CopyArchive(ctx context.Context, from, to coldstore.Store) (archive.Copied, error) {
	source, err := archive.Open(archive.Options{Store: from, IndexFolder: os.DevNull}) // notes and journals need no index
	if err != nil {
		return archive.Copied{}, err
	}
	defer source.Close()
	acceptances, books := sync.OnceValues(func() (*loss.Accepted, error) { return acceptedIn(ctx, source) }), &corrections.Books{Archive: source}
	return archive.Copy(ctx, from, to, func(hole archive.Hole) error {
		machine, _, _ := strings.Cut(hole.Topic, ".")
		accepted, err := acceptances()
		err = cmp.Or(err, books.Of(machine).Refresh(ctx))
		absent := &coldindex.Partition{Index: hole.Partition, Absent: []coldindex.Absence{{Numbers: hole.Numbers}}}
		for _, lost := range loss.OfAbsences(hole.Topic, absent, books.Retired(hole.Topic)) {
			if err != nil {
				return fmt.Errorf("%s, and its notes do not tell whether that was accepted: %w", &lost, err)
			} else if accepted.Note(&lost) == nil {
				return fmt.Errorf("%s: restore it from a copy, or give it up with `ingestd gaps accept %s --why TEXT`", &lost, hole.Topic)
			}
		}
		return nil
	})
}

func acceptedIn(ctx context.Context, source *archive.Archive) (*loss.Accepted, error) {
	book, err := notes.Open("", source)
	if err == nil {
		err = book.Exchange(ctx)
	}
	return loss.AcceptedIn(book), err
}
