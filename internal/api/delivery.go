package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/query"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/topology/access"
)

// Delivery is what a shot has and lacks. It is worked out from the samples, so it follows every correction.
type Delivery struct {
	Shot
	Feeds    []FeedDelivery `json:"feeds"`
	Series   []Series       `json:"series"`
	Missing  []Missing      `json:"missing"`
	Warnings []string       `json:"warnings"`
	// Uncertain is set if some samples could not be looked at, so that what is missing may yet come.
	Uncertain bool `json:"uncertain"`
}

// FeedDelivery is what one feed delivered. State has no feed.
type FeedDelivery struct {
	Name    string `json:"name"`
	Series  int    `json:"series"`
	Samples int64  `json:"samples"`
}

// Missing is a feed or a series that should have more.
type Missing struct {
	Feed   string            `json:"feed"`
	Topic  string            `json:"topic,omitempty"`
	Key    string            `json:"key,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	Why    string            `json:"why"`
}

// Expected is a feed that should deliver in the shots of some machines, or in all if it names none.
type Expected struct {
	Feed     string   `json:"feed"`
	Machines []string `json:"machines"`
	// Channels is by topic, for a feed that declares its series.
	Channels map[string][]coldindex.SeriesName `json:"channels"`
}

func (s *Server) showDelivery(w http.ResponseWriter, r *http.Request) error {
	shots, err := s.shotsTopic(r)
	if err != nil {
		return err
	}
	machine, id := shots.Machine(), r.PathValue("id")
	if id == "" {
		return s.listShots(w, r)
	}
	_ = s.Daemon.RefreshShots(r.Context(), machine) // each topic's tally says what that leaves in doubt
	timeline := s.Shots.Timeline(machine)
	announced, _, known := timeline.Find(id)
	announced.ID = id
	d := &Delivery{Shot: showShot(announced), Feeds: []FeedDelivery{}, Series: []Series{}, Missing: []Missing{}, Warnings: []string{}}
	expected, before, hidden := s.Daemon.Expected(), "", false
	if at := slices.IndexFunc(timeline.Shots(), func(each shot.Shot) bool { return each.ID == id }); at > 0 {
		before = timeline.Shots()[at-1].ID
	}
	for _, topic := range s.topology().Topics() {
		if !topic.Fed() || !topic.Tiered() || topic.Machine() != machine {
			continue
		} else if !callerOf(r).May(access.Read, topic) {
			hidden = true
		} else if err := s.addTopic(r.Context(), d, topic, before, expected); err != nil {
			return err
		}
	}
	if !known && len(d.Series) == 0 {
		return query.UnknownShot(machine, id, timeline)
	}
	expected = slices.DeleteFunc(expected, func(e Expected) bool { return hidden || len(e.Machines) > 0 && !slices.Contains(e.Machines, machine) })
	d.sumUp(expected)
	return reply(w, http.StatusOK, d)
}

func (s *Server) tallyShot(ctx context.Context, topic *topology.Topic, id string) ([]*query.Tally, query.Doubts, error) {
	tallies, doubts, err := s.Queries.Tally(ctx, query.Query{Topic: topic, Shots: []string{id}, AllowPartial: true}, true)
	if errors.Is(err, query.ErrNotFound) {
		err = nil
	}
	return tallies, doubts, err
}

func (s *Server) addTopic(ctx context.Context, d *Delivery, topic *topology.Topic, before string, expected []Expected) error {
	if !s.Daemon.Settle(ctx, topic.Name) {
		d.warn("some samples are still in the spool", true)
	}
	tallies, doubts, err := s.tallyShot(ctx, topic, d.ID)
	if err != nil {
		return err
	}
	for _, warning := range doubts.Warnings {
		d.warn(warning, slices.ContainsFunc(doubts.Lacks, func(lack loss.Lack) bool { return lack.Cause == loss.Pending }))
	}
	// Where the key is the shot, a series is the same one in the next.
	identify := func(t *query.Tally) coldindex.SeriesName {
		if topic.ShotKeyed() {
			return t.Name[len(t.Key):]
		}
		return t.Name
	}
	mentioned := map[coldindex.SeriesName]bool{}
	miss := func(t *query.Tally, feed, why string) {
		if key := t.Key; !mentioned[identify(t)] {
			if mentioned[identify(t)] = true; topic.ShotKeyed() {
				key = d.ID
			}
			d.Missing = append(d.Missing, Missing{feed, topic.Name, key, t.Labels, why})
		}
	}
	for i, series := range ShowSeries(tallies) {
		t := tallies[i]
		if series.Topic, series.Feed, series.Holes = topic.Name, t.Feed, t.Holes(); series.Holes > 0 {
			miss(t, t.Feed, fmt.Sprintf("%d samples are missing between its first and its last", series.Holes))
		}
		d.Series, mentioned[identify(t)] = append(d.Series, series), true
	}
	for _, feed := range expected {
		for _, channel := range feed.Channels[topic.Name] {
			miss(query.NewTally(&topic.Schema, channel), feed.Feed, "it is a channel of the feed, and has no samples")
		}
	}
	if before == "" || topic.Class != topology.Measurement {
		return nil
	}
	tallies, _, err = s.tallyShot(ctx, topic, before)
	for _, t := range tallies {
		miss(t, t.Feed, fmt.Sprintf("it has no samples, and had %d in shot %s", t.Count, before))
	}
	return err
}

func (d *Delivery) warn(warning string, uncertain bool) {
	if d.Uncertain = d.Uncertain || uncertain; !slices.Contains(d.Warnings, warning) {
		d.Warnings = append(d.Warnings, warning)
	}
}

// sumUp adds up each feed, and tells of those that delivered nothing.
func (d *Delivery) sumUp(expected []Expected) {
	feeds := map[string]FeedDelivery{}
	for _, feed := range expected {
		feeds[feed.Feed] = FeedDelivery{Name: feed.Feed}
	}
	for _, series := range d.Series {
		feeds[series.Feed] = FeedDelivery{series.Feed, feeds[series.Feed].Series + 1, feeds[series.Feed].Samples + series.Count}
	}
	for _, name := range slices.Sorted(maps.Keys(feeds)) {
		if d.Feeds = append(d.Feeds, feeds[name]); feeds[name].Samples == 0 {
			d.Missing = append(d.Missing, Missing{Feed: name, Why: "the feed delivered nothing"})
		}
	}
	if d.Uncertain {
		for i := range d.Missing {
			d.Missing[i].Why = "not known yet, since not all samples could be looked at"
		}
	}
	slices.SortStableFunc(d.Missing, func(a, b Missing) int { return cmp.Or(cmp.Compare(a.Feed, b.Feed), cmp.Compare(a.Topic, b.Topic)) })
}
