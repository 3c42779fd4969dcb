package delivery

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/archive/notes"
	"github.com/ingestd/ingestd/internal/topology"
)

// Declared is a feed that should deliver in the shots of some machines, or in all if it names none.
type Declared struct {
	Feed     string   `json:"feed"`
	Machines []string `json:"machines,omitempty"`
	// Channels is by topic, for a feed that declares its series.
	Channels map[string][]coldindex.SeriesName `json:"channels,omitempty"`
}

// expectedBody is that of a note of the kind Expected. It has either a daemon's feeds, or the series that first came in a shot.
type expectedBody struct {
	Feeds []Declared `json:"feeds,omitempty"`
	Shot  string     `json:"shot_id,omitempty"`
	Seen  []sighting `json:"seen,omitempty"`
}

// seriesID names a series across shots. Where the key is the shot, its name has no key.
type seriesID struct {
	Topic string               `json:"topic"`
	Name  coldindex.SeriesName `json:"name"`
}

func idOf(topic *topology.Topic, name coldindex.SeriesName) seriesID {
	if topic.ShotKeyed() {
		name = name[len(name.Key()):]
	}
	return seriesID{topic.Name, name}
}

// sighting says that a series had samples in a shot, which is why later shots expect it.
type sighting struct {
	seriesID
	Feed string `json:"feed,omitempty"`
	shot string
	at   int64
	// count is 0 if only a note remembers the sighting.
	count int64
}

// Declare notes a daemon's feeds if they have changed, and returns the note that holds from now on.
func Declare(book *notes.Book, daemon string, feeds []Declared) (notes.Note, error) {
	note := notes.New(notes.Expected, time.Now().UnixNano(), daemon, "", expectedBody{Feeds: feeds})
	for _, last := range slices.Backward(book.Of(notes.Expected)) {
		if last.By != daemon {
			continue
		}
		if bytes.Equal(last.Body, note.Body) {
			return last, nil
		}
		note.At = max(note.At, last.At+1) // a clock that steps back must not undo the change
		break
	}
	return note, book.Add(note)
}

// Gone names the feed or the series that a machine's shots no longer expect. What it leaves empty matches everything.
type Gone struct {
	Machine string            `json:"machine"`
	Feed    string            `json:"feed,omitempty"`
	Topic   string            `json:"topic,omitempty"`
	Key     string            `json:"key,omitempty"`
	Labels  map[string]string `json:"labels,omitempty"`
	at      int64
}

func (g *Gone) matches(feed string, id seriesID) bool {
	for label, value := range g.Labels {
		if id.Name.Label(label) != value {
			return false
		}
	}
	return (g.Feed == "" || g.Feed == feed) && (g.Topic == "" || g.Topic == id.Topic) && (g.Key == "" || g.Key == id.Name.Key())
}

// declaration is the feeds and channels of all daemons, from a time on.
type declaration struct {
	at       int64
	feeds    map[string]bool
	channels map[seriesID]string // to the feed
}

// expectations is what the notes say of one machine, with every topic under the name that it has now.
type expectations struct {
	declarations []declaration // earliest first
	sightings    []sighting    // likewise
	gone         []Gone
}

func readExpectations(book *notes.Book, topics *topology.Topology, machine string) *expectations {
	e, byDaemon := &expectations{}, map[string][]Declared{}
	for _, note := range book.Of(notes.Expected) {
		var body expectedBody
		if json.Unmarshal(note.Body, &body) != nil {
			continue
		}
		if body.Shot == "" {
			byDaemon[note.By] = body.Feeds
			e.declarations = append(e.declarations, declare(note.At, byDaemon, topics, machine))
		}
		for _, seen := range body.Seen {
			if topic := topics.Lookup(seen.Topic); topic != nil && topic.Machine() == machine {
				seen.Topic, seen.shot, seen.at = topic.Name, body.Shot, note.At
				e.sightings = append(e.sightings, seen)
			}
		}
	}
	for _, note := range book.Of(notes.Gone) {
		gone := Gone{at: note.At}
		if json.Unmarshal(note.Body, &gone) != nil || gone.Machine != machine {
			continue
		}
		if topic := topics.Lookup(gone.Topic); topic != nil {
			gone.Topic = topic.Name
		}
		e.gone = append(e.gone, gone)
	}
	return e
}

func declare(at int64, byDaemon map[string][]Declared, topics *topology.Topology, machine string) declaration {
	d := declaration{at, map[string]bool{}, map[seriesID]string{}}
	for _, daemon := range slices.Sorted(maps.Keys(byDaemon)) {
		for _, feed := range byDaemon[daemon] {
			if len(feed.Machines) == 0 || slices.Contains(feed.Machines, machine) {
				d.feeds[feed.Feed] = true
			}
			for name, channels := range feed.Channels {
				topic := topics.Lookup(name)
				for i := 0; topic != nil && topic.Machine() == machine && i < len(channels); i++ {
					d.channels[idOf(topic, channels[i])] = feed.Feed
				}
			}
		}
	}
	return d
}

// declaredAt returns the declaration that held at a time, which is empty before the first.
func (e *expectations) declaredAt(at int64) declaration {
	for _, d := range slices.Backward(e.declarations) {
		if d.at <= at {
			return d
		}
	}
	return declaration{}
}

// sinceFirst moves a time forward to the first declaration, which is the best guess of what was configured before it.
func (e *expectations) sinceFirst(at int64) int64 {
	if len(e.declarations) == 0 {
		return at
	}
	return max(at, e.declarations[0].at)
}

// saidGone reports whether someone said of a series, after one time and by another, that it is gone.
func (e *expectations) saidGone(feed string, id seriesID, after, by int64) bool {
	return slices.ContainsFunc(e.gone, func(g Gone) bool { return after < g.at && g.at <= by && g.matches(feed, id) })
}

// holds reports whether a sighting is still a reason to expect its series at a time. Taking a channel out of the config ends that too.
func (e *expectations) holds(seen *sighting, at int64) bool {
	_, was := e.declaredAt(e.sinceFirst(seen.at)).channels[seen.seriesID]
	_, is := e.declaredAt(e.sinceFirst(at)).channels[seen.seriesID]
	return seen.at <= at && (is || !was) && !e.saidGone(seen.Feed, seen.seriesID, seen.at, at)
}

// seenBy returns the series that are expected at a time because of the notes' sightings, or of some later ones.
func (e *expectations) seenBy(at int64, later []sighting) map[seriesID]sighting {
	seen := map[seriesID]sighting{}
	for _, each := range slices.Concat(e.sightings, later) {
		if e.holds(&each, at) {
			seen[each.seriesID] = each
		}
	}
	return seen
}
