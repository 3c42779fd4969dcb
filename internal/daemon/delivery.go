package daemon

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"

	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/archive/notes"
	"github.com/ingestd/ingestd/internal/config"
	"github.com/ingestd/ingestd/internal/query"
	"github.com/ingestd/ingestd/internal/query/delivery"
	"github.com/ingestd/ingestd/internal/shot"
)

func (d *Daemon) newDeliveries() *delivery.Reporter {
	return &delivery.Reporter{
		Tally: func(ctx context.Context, q query.Query, byFeed bool) ([]*query.Tally, query.Doubts, error) {
			return d.queries.Tally(ctx, q, byFeed)
		},
		Shots: func(ctx context.Context, machine string) (*shot.Timeline, error) {
			err := d.RefreshShots(ctx, machine)
			d.learnExpected()
			return d.shots.Timeline(machine), err
		},
		Accepted: func() int64 {
			accepted := d.accepted.Load()
			for _, count := range d.corrections.Counts() {
				accepted += int64(count)
			}
			return accepted
		},
		Topology: d.topology, Notes: d.notes, Bookmarks: d.bookmarks, Metrics: d.metrics, Settling: d.startup.Cold.Settling,
	}
}

// declareFeeds notes the digitizers of the config, and its other feeds that have an expect, whether or not they run here.
func (d *Daemon) declareFeeds() {
	var feeds []delivery.Declared
	for _, f := range *d.declared.Load() {
		feed := delivery.Declared{Feed: f.Name, Machines: f.Machines(), Channels: map[string][]coldindex.SeriesName{}}
		for _, channel := range f.Channels() {
			feed.Channels[channel.Topic.Name] = append(feed.Channels[channel.Topic.Name], coldindex.NameOf(&channel.Topic.Schema, &channel.Series))
		}
		if f.Expect != "" || len(feed.Machines) > 0 {
			feeds = append(feeds, feed)
		}
	}
	// The notes keep the daemon's first id, because the id changes with the host's name, as it does in each new container.
	const bookmark = "declared-by"
	var by string
	err := d.bookmarks.Load(bookmark, &by)
	if err == nil && by == "" {
		err = d.bookmarks.Save(bookmark, d.id)
	}
	note, unsaved := delivery.Declare(d.notes, cmp.Or(by, d.id), feeds)
	d.expected.Store(&note)
	d.health.Report(expectedFeeds, errors.Join(err, unsaved))
}

const expectedFeeds = "the note of expected feeds"

// learnExpected saves the notes of expected feeds from the other daemons' reports, since a daemon that only ingests cannot
// put them in the cold store.
func (d *Daemon) learnExpected() {
	for _, p := range d.network.Peers() {
		var note notes.Note
		if json.Unmarshal(p.Expected, &note) != nil || note.Kind != notes.Expected { // another version's may not fit
			continue
		}
		if err := d.notes.Add(note); err != nil {
			slog.Warn("could not keep the note of another daemon's feeds", "host", p.Host, "error", err)
		}
	}
}

func (d *Daemon) watchDeliveries(ctx context.Context) {
	const pulse = 16 << 20 // bytes that wait for Kafka
	if d.health.Problem(expectedFeeds) != "" {
		d.declareFeeds()
	}
	if d.survey.Reads {
		d.learnExpected()
	}
	if d.startup.Runs(config.Serve) {
		d.deliveries.Watch(ctx, d.shots.Timeline, d.spool.Unconfirmed() > pulse)
	}
}
