package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ingestd/ingestd/internal/api"
	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/archive/corrections"
	"github.com/ingestd/ingestd/internal/archive/notes"
	"github.com/ingestd/ingestd/internal/base/scratch"
	"github.com/ingestd/ingestd/internal/query"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/topology"
)

// archiveFlag is for the verbs that can do without a daemon.
type archiveFlag struct {
	Archive string `placeholder:"DIR" help:"Read a cold store, a folder or s3://BUCKET/PREFIX, with no daemon and no Kafka."`
}

// inArchive has an engine read a cold store, which it never writes to. The index goes in the user's cache.
func (f archiveFlag) inArchive(ctx context.Context, run func(*query.Engine) error) error {
	location, err := coldstore.ParseLocation(f.Archive)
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
	engine := &query.Engine{Scratch: &scratch.Space{}, Corrections: &corrections.Books{}}
	engine.Archive, err = archive.Open(archive.Options{
		Store: store, IndexFolder: filepath.Join(cmp.Or(cache, os.DevNull), "ingestd", fmt.Sprintf("%x", name[:8])), Retired: engine.Corrections.Retired,
	})
	if err != nil {
		return err
	}
	defer engine.Archive.Close()
	engine.Corrections.Archive = engine.Archive
	if engine.Notes, err = notes.Open("", engine.Archive); err != nil {
		return err
	}
	if err := engine.Notes.Exchange(ctx); err != nil {
		return err
	}
	readShotsOnce(engine)
	return run(engine)
}

// readShotsOnce has an engine take the shots from its archive. A verb is of one machine, and makes one query at a time.
func readShotsOnce(engine *query.Engine) {
	var timeline *shot.Timeline
	var olderShots error
	engine.Timeline = func(string) *shot.Timeline { return timeline }
	engine.RefreshShots = func(ctx context.Context, machine string) error {
		if timeline == nil {
			shots, err := engine.Archive.Shots(ctx, machine)
			timeline, olderShots = shot.TimelineOf(shots), err
		}
		return olderShots
	}
}

// planner is one of the ways in which an engine answers a query.
type planner func(*query.Engine, query.Query) (*query.Result, error)

// readArchive answers a query for a topic from a cold store.
func (f archiveFlag) readArchive(ctx context.Context, topic string, q query.Query, plan planner, use func(*query.Result) error) error {
	return f.inArchive(ctx, func(engine *query.Engine) (err error) {
		if q.Topic, err = engine.Notes.Topic(ctx, topic); err != nil {
			return err
		}
		var stopShowing func()
		q.Progress, stopShowing = showSearch()
		result, err := plan(engine, q)
		if stopShowing(); err != nil {
			return err
		}
		defer result.Close()
		printWarnings(result.Warnings)
		printCorrected(api.ListCorrections(result.Corrections))
		return use(result)
	})
}

// archivedTopics returns those of a machine that have samples in a cold store, each under its latest name.
func archivedTopics(ctx context.Context, engine *query.Engine, machine string) (topics []*topology.Topic, err error) {
	names, err := engine.Archive.TopicNames(ctx)
	for _, name := range names {
		if !strings.HasPrefix(name, machine+".") || name == topology.ShotsName(machine) {
			continue
		}
		switch topic, err := engine.Notes.Topic(ctx, name); {
		case errors.Is(err, archive.ErrNoSamples):
		case err != nil:
			return nil, err
		case !slices.ContainsFunc(topics, func(known *topology.Topic) bool { return known.Name == topic.Name }):
			topics = append(topics, topic)
		}
	}
	return topics, err
}
