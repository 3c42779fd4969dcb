package migrate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/archive/notes"
)

// CopyArchive copies what the destination lacks. It then fails if the source has a damaged file, or lacks a file whose loss
// nobody has accepted.
func CopyArchive(ctx context.Context, from, to coldstore.Store) (archive.Copied, error) {
	acceptances := sync.OnceValues(func() (*loss.Accepted, error) { return acceptedIn(ctx, from) })
	return archive.Copy(ctx, from, to, func(hole archive.Hole) error {
		lost := loss.OfAbsence(hole.Topic, hole.Partition, &coldindex.Absence{Numbers: hole.Numbers})
		accepted, err := acceptances()
		if err != nil {
			return fmt.Errorf("%s, and its notes do not tell whether that was accepted: %w", &lost, err)
		} else if accepted.Note(&lost) == nil {
			return fmt.Errorf("%s: restore it from a copy, or give it up with `ingestd gaps accept %s --why TEXT`", &lost, hole.Topic)
		}
		return nil
	})
}

func acceptedIn(ctx context.Context, store coldstore.Store) (*loss.Accepted, error) {
	source, err := archive.Open(archive.Options{Store: store, IndexFolder: os.DevNull}) // notes need no index
	if err != nil {
		return nil, err
	}
	book, err := notes.Open("", source)
	if err == nil {
		err = book.Exchange(ctx)
	}
	return loss.AcceptedIn(book), errors.Join(err, source.Close())
}
