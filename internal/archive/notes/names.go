package notes

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/topology"
)

// names is the body of a note of the kind Renamed. A later note of the same topic takes its place.
type names struct {
	Topic  string   `json:"topic"`
	Former []string `json:"former"`
}

// namesOf returns all names of the topic that has, or once had, one name.
func namesOf(renamings []Note, name string) names {
	superseded := map[string]bool{}
	for _, note := range slices.Backward(renamings) {
		var noted names
		if json.Unmarshal(note.Body, &noted) != nil || superseded[noted.Topic] {
			continue
		}
		if noted.Topic == name || slices.Contains(noted.Former, name) {
			return noted
		}
		superseded[noted.Topic] = true
	}
	return names{Topic: name}
}

// NoteNames records each topic's former names where they have changed, for readers that have no config.
func (b *Book) NoteNames(declared *topology.Topology, by string) (err error) {
	renamings := b.Of(Renamed)
	for _, topic := range declared.Topics() {
		now := names{Topic: topic.Name}
		for _, former := range topic.Former {
			now.Former = append(now.Former, former.Name)
		}
		noted := namesOf(renamings, topic.Name)
		if topic.Tiered() && (noted.Topic != now.Topic || !slices.Equal(noted.Former, now.Former)) {
			err = errors.Join(err, b.Add(New(Renamed, time.Now().UnixNano(), by, "", now)))
		}
	}
	return err
}

// Topic returns a topic by any of its names, as the archive's files and notes show it.
func (b *Book) Topic(ctx context.Context, name string) (*topology.Topic, error) {
	all := namesOf(b.Of(Renamed), name)
	var firstErr error
	for _, stored := range append([]string{all.Topic}, all.Former...) { // the new name may have no file yet
		topic, err := b.archive.Topic(ctx, stored)
		if err != nil {
			firstErr = cmp.Or(firstErr, err)
			continue
		}
		alone := *topic
		topic.Name = all.Topic
		for _, formerName := range all.Former {
			former := alone
			former.Name = formerName
			topic.Former = append(topic.Former, &former)
		}
		return topic, nil
	}
	return nil, firstErr
}
