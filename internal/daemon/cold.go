package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/archive/corrections"
	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/archive/notes"
	"github.com/ingestd/ingestd/internal/config"
	"github.com/ingestd/ingestd/internal/correction"
	"github.com/ingestd/ingestd/internal/query"
	"github.com/ingestd/ingestd/internal/query/catalogue"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/tiering"
	"github.com/ingestd/ingestd/internal/tiering/retention"
	"github.com/ingestd/ingestd/internal/topology"
)

// openArchive fails for a store that answers and is unsuitable, but not for one that is away. That only delays tiering, and
// fails the reads that need the store.
func (d *Daemon) openArchive(ctx context.Context) error {
	store, err := d.startup.Cold.Open(d.id, d.startup.DataDir)
	if err != nil {
		return fmt.Errorf("cold: %w", err)
	}
	tiers := d.startup.Runs(config.Tier)
	d.corrections, d.catalogues = &corrections.Books{Memory: d.memory}, &catalogue.Catalogues{Memory: d.memory}
	d.survey = &loss.Survey{
		Corrections: d.corrections,
		Excuse: func(topic *topology.Topic, lost *loss.Loss) *correction.Correction {
			return d.queries.Excuse(topic, lost)
		},
		Catalogue: func(ctx context.Context, machine string) error { return d.catalogues.Of(machine).Refresh(ctx) },
		Ledger:    d.ledger, Spool: d.spool, Topology: d.topology, Timeline: d.shots.Timeline, OfState: d.stateLosses,
		Bookmarks: d.bookmarks, Health: &d.health, Reads: tiers || d.startup.Runs(config.Serve), Tiers: tiers,
	}
	d.archive, err = archive.Open(archive.Options{
		Store: store, IndexFolder: string(d.folder("index")), Memory: d.folder("archive"), Writes: tiers, Observe: d.survey.Observe, Scratch: d.scratch,
		Retired: d.corrections.Retired,
	})
	if err != nil {
		return err
	}
	d.closers = append(d.closers, d.archive.Close)
	if d.notes, err = notes.Open(d.folder("notes"), d.archive); err != nil {
		return err
	}
	if tiers {
		if err := d.prepareStore(ctx, store); err != nil {
			return err
		}
	}
	d.survey.Archive, d.survey.Notes, d.corrections.Archive, d.catalogues.Archive = d.archive, d.notes, d.archive, d.archive
	d.survey.Begin(ctx)
	d.noteNames()
	return nil
}

func (d *Daemon) noteNames() {
	if d.survey.Tiers {
		d.health.Report("names of the topics", d.notes.NoteNames(d.topology(), d.id))
	}
}

func (d *Daemon) prepareStore(ctx context.Context, store coldstore.Store) error {
	if err := store.Sweep(); err != nil {
		slog.Warn("could not clear unfinished cold files", "error", err)
	}
	if bucket, is := store.(*coldstore.S3); is {
		bucket.Refused = func(err error) { d.health.Report("writing to the cold store", err) }
		d.survey.Probe = bucket.Verify
		ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		if err := bucket.Verify(ctx); errors.Is(err, coldstore.ErrUnconditional) {
			return fmt.Errorf("cold.url: %w", err)
		}
	}
	return nil
}

func (d *Daemon) newTierer() *tiering.Tierer {
	return tiering.New(tiering.Options{
		Cluster: d.cluster, Archive: d.archive, Ledger: d.ledger, Publish: d.publishTopic, FileSize: d.startup.Cold.FileSize, Topology: d.topology, Timeline: d.shots.Timeline,
		Letters: d.letters, Metrics: d.metrics, Health: &d.health, KafkaReady: d.provisioner.Ready, Drain: d.drainFeeds, Memory: d.memory,
		Settling: d.startup.Cold.Settling, ShotsTiered: d.shotsTiered, Bookmarks: d.bookmarks,
		Group: func() string {
			if d.provisioner.Embedded() {
				return ""
			}
			return cmp.Or(d.startup.Kafka.SASL.User, "ingestd") + ".tiering" // a principal owns the groups under its name
		},
	})
}

func (d *Daemon) newJanitor() *retention.Janitor {
	options := retention.Options{
		Cluster: d.cluster, Archive: d.archive, Spool: d.spool, Topology: d.topology, Health: &d.health,
		Active: func() bool { return len(d.startup.Services) > 0 && d.provisioner.Ready() && d.provisioner.Embedded() },
		Needed: d.neededState, MaxSize: d.startup.Kafka.Embedded.MaxSize,
	}
	if d.startup.Runs(config.Tier) {
		options.Tier = func(ctx context.Context, topic *topology.Topic) error { return d.tierer.TierEarly(ctx, topic) }
	}
	return retention.New(options)
}

func (d *Daemon) newQueries() *query.Engine {
	return &query.Engine{
		Archive: d.archive, Notes: d.notes, Corrections: d.corrections, RefreshShots: d.RefreshShots, Timeline: d.shots.Timeline, Scratch: d.scratch,
		Running: &query.Running{
			Cluster: d.cluster, KafkaUp: d.provisioner.Up, Spool: d.spool, Ledger: d.ledger, Elsewhere: d.monitor.Elsewhere, Topology: d.topology,
			CorrectedElsewhere: d.monitor.CorrectedElsewhere,
			SentUpTo: func(topic string) spool.Position {
				if p := d.pipe(topic); p != nil {
					return p.publisher.SentUpTo()
				}
				return d.spool.Log(topic).Confirmed()
			},
		},
	}
}

// loadColdShots brings back the shots of an archive that is older than the cluster, when they are first needed.
func (d *Daemon) loadColdShots(ctx context.Context, machine string) error {
	if _, loaded := d.coldShots.Load(machine); loaded || !d.survey.Reads {
		return nil
	}
	shots, err := d.archive.Shots(ctx, machine)
	if err = errors.Join(err, d.shots.Learn(machine, shots)); err == nil {
		d.coldShots.Store(machine, true)
	}
	return err
}
