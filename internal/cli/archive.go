package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/archive/notes"
	"github.com/ingestd/ingestd/internal/base/scratch"
	"github.com/ingestd/ingestd/internal/query"
	"github.com/ingestd/ingestd/internal/shot"
)

// inArchive runs a query on a cold store, which it never writes to. The index goes in the user's cache.
func inArchive(ctx context.Context, place, topic string, q query.Query, run func(*query.Engine, query.Query) error) (err error) {
	location, err := coldstore.ParseLocation(place)
	if err == nil && location.Folder != "" {
		_, err = os.Stat(location.Folder)
	}
	if err != nil {
		return fmt.Errorf("--archive: %w", err)
	}
	store, err := location.Open("", "")
	if err != nil {
		return err
	}
	id, err := coldstore.ReadID(ctx, store)
	if err != nil {
		return err
	}
	cache, _ := os.UserCacheDir() // a user may have no home
	name := sha256.Sum256([]byte(location.S3.Endpoint + location.String() + id))
	engine := &query.Engine{Scratch: &scratch.Space{}}
	engine.Archive, err = archive.Open(archive.Options{Store: store, IndexFolder: filepath.Join(cmp.Or(cache, os.DevNull), "ingestd", fmt.Sprintf("%x", name[:8]))})
	if err != nil {
		return err
	}
	defer engine.Archive.Close()
	if engine.Notes, err = notes.Open("", engine.Archive); err != nil {
		return err
	}
	if err := engine.Notes.Exchange(ctx); err != nil {
		return err
	}
	if q.Topic, err = engine.Notes.Topic(ctx, topic); err != nil {
		return err
	}
	shots, olderShots := engine.Archive.Shots(ctx, q.Topic.Machine())
	timeline := shot.TimelineOf(shots)
	engine.Timeline = func(string) *shot.Timeline { return timeline }
	engine.RefreshShots = func(context.Context, string) error { return olderShots }
	return run(engine, q)
}
