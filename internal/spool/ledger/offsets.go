package ledger

import "maps"

// Offsets is a Kafka partition as the daemon last saw it. While Kafka is away, it tells whether
// the partition holds anything that the book's entries do not describe.
type Offsets struct {
	TopicID string `json:"topic_id"`
	Start   int64  `json:"start"`
	End     int64  `json:"end"`
	// The records from OwnFrom up to OwnTo are all this daemon's.
	OwnFrom int64 `json:"own_from"`
	OwnTo   int64 `json:"own_to"`
}

// Own reports whether this daemon published every record from one offset up to another.
func (o Offsets) Own(topicID string, from, to int64) bool {
	return from >= to || o.TopicID == topicID && o.OwnFrom <= from && to <= o.OwnTo
}

// Offsets returns the last seen offsets of each partition. It is empty if Kafka never answered for the topic.
func (b *Book) Offsets() map[int32]Offsets {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.contents.Kafka)
}

// Saw notes where a partition starts and ends.
func (b *Book) Saw(partition int32, topicID string, start, end int64) {
	b.changeOffsets(partition, topicID, func(o *Offsets) { o.Start, o.End = start, end })
}

// Published notes the offsets that Kafka gave to some of this daemon's records.
func (b *Book) Published(partition int32, topicID string, from, to int64) {
	b.changeOffsets(partition, topicID, func(o *Offsets) {
		if from < o.OwnFrom || from > o.OwnTo {
			o.OwnFrom = from
		}
		o.OwnTo, o.End = to, to
	})
}

func (b *Book) changeOffsets(partition int32, topicID string, change func(*Offsets)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	before := b.contents.Kafka[partition]
	after := before
	if after.TopicID != topicID {
		after = Offsets{TopicID: topicID}
	}
	if change(&after); after == before {
		return
	}
	if b.contents.Kafka == nil {
		b.contents.Kafka = map[int32]Offsets{}
	}
	b.contents.Kafka[partition], b.unsaved = after, true
}
