// Package events delivers events to subscribers, and builds the events that ingestd itself publishes.
package events

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/url"
	"os"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/ingestd/ingestd/internal/kafka/cloudevent"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/topology"
)

// News is one of ingestd's own events, before it has a topic.
type News struct {
	Kind    topology.OwnEvent
	Subject string
	Data    any
	// id, if set, is the same each time that the same fact is published, so that subscribers can drop repeats.
	id string
}

// Event returns the news as an event of a topic.
func (n News) Event(topic *topology.Topic) *cloudevent.Event {
	host, _ := os.Hostname() // without it, the source only says less
	e := event.New()
	e.SetType(topic.Name)
	e.SetSource("/ingestd/" + url.PathEscape(host))
	e.SetID(cmp.Or(n.id, rand.Text()))
	e.SetSubject(n.Subject)
	e.SetTime(time.Now())
	_ = e.SetData(event.ApplicationJSON, n.Data) // it holds only text and numbers
	return &e
}

// OfShot returns an event about a shot, as the shot was known at a time.
func OfShot(kind topology.OwnEvent, machine string, s shot.Shot, at int64) News {
	return News{
		Kind: kind, Subject: s.ID, id: fmt.Sprintf("%s/%s/%s/%d", kind, machine, s.ID, at),
		Data: map[string]any{"machine": machine, "shot_id": s.ID, "start": s.Start.Text(), "trigger": s.Trigger.Text(), "end": s.End.Text()},
	}
}

// OfFeed returns the event that a feed was lost, and why, or that it is back.
func OfFeed(name string, lost error) News {
	if lost != nil {
		return News{Kind: topology.FeedLost, Subject: name, Data: map[string]any{"feed": name, "reason": lost.Error()}}
	}
	return News{Kind: topology.FeedRestored, Subject: name, Data: map[string]any{"feed": name}}
}

// OfTopic returns the event that a topic was created or changed.
func OfTopic(kind topology.OwnEvent, topic *topology.Topic) News {
	return News{Kind: kind, Subject: topic.Name, Data: map[string]any{
		"topic": topic.Name, "class": topic.Class, "partitions": topic.Partitions, "policy": topic.Policy(),
	}}
}

// OfReload returns the event that a config was applied.
func OfReload(file string) News {
	return News{Kind: topology.ConfigReloaded, Subject: "config", Data: map[string]any{"file": file}}
}
