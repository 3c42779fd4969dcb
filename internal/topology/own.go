package topology

import "time"

// OwnEvent is one of ingestd's own events, as the entity and event of its name.
type OwnEvent string

// The events that ingestd itself writes.
const (
	ShotStarted    OwnEvent = "shot.started"
	ShotEnded      OwnEvent = "shot.ended"
	ShotTiered     OwnEvent = "shot.tiered"
	FeedLost       OwnEvent = "feed.lost"
	FeedRestored   OwnEvent = "feed.restored"
	ConfigReloaded OwnEvent = "config.reloaded"
	TopicCreated   OwnEvent = "topic.created"
	TopicChanged   OwnEvent = "topic.changed"
	// HostReported is how daemons know of each other. It comes every few seconds, so no wildcard matches it.
	HostReported OwnEvent = "host.reported"
)

const ownDomain = ".daq."

// AddOwnEvents declares the topics of ingestd's own events under a site's prefix.
func (t *Topology) AddOwnEvents(prefix string) error {
	t.ownPrefix = prefix + ownDomain
	for _, own := range []OwnEvent{ShotStarted, ShotEnded, ShotTiered, FeedLost, FeedRestored, ConfigReloaded, TopicCreated, TopicChanged, HostReported} {
		topic := Event.Defaults(t.ownPrefix + string(own))
		topic.Naming, topic.Partitions, topic.Derived = ReverseDomainNaming, 1, true
		if own == HostReported {
			topic.Retention = time.Hour
		}
		if err := t.Add(topic); err != nil {
			return err
		}
	}
	return nil
}

// Own returns the topic of an own event.
func (t *Topology) Own(event OwnEvent) *Topic { return t.byName[t.ownPrefix+string(event)] }

// OwnEvents reports whether the topic holds one of ingestd's own events.
func (t *Topic) OwnEvents() bool { return t.Class == Event && t.Derived }
