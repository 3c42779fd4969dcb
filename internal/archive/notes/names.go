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

// names is the body of a note of the kind Renamed.
type names struct {
	Topic  string   `json:"topic"`
	Former []string `json:"former"`
}

// Renames is the history of the topics' names. A name stays a former name when its alias is dropped, until it is declared
// as a topic of its own or as an alias of another.
type Renames struct {
	// next has the name that each former name was last an alias of. It has no cycle, since a note's own topic loses its entry.
	next map[string]string
	// order has the former names as they were first noted.
	order []string
}

// Renames returns what the notes say of former names.
func (b *Book) Renames() *Renames {
	r := &Renames{next: map[string]string{}}
	for _, note := range b.Of(Renamed) {
		var noted names
		if json.Unmarshal(note.Body, &noted) != nil {
			continue
		}
		for _, former := range noted.Former {
			if r.next[former] = noted.Topic; !slices.Contains(r.order, former) {
				r.order = append(r.order, former)
			}
		}
		delete(r.next, noted.Topic)
	}
	return r
}

// follow returns the name that another has become. It stops early at a name that is declared.
func (r *Renames) follow(name string, declared *topology.Topology) string {
	for r.next[name] != "" && declared.Stores(name) == nil {
		name = r.next[name]
	}
	return name
}

// Unlisted returns the former names of a topic that the config no longer has.
func (r *Renames) Unlisted(declared *topology.Topology, topic *topology.Topic) (unlisted []string) {
	for _, former := range r.order {
		if now := r.follow(former, declared); now != former {
			if owner := declared.Stores(now); owner != nil && owner.Name == topic.Name {
				unlisted = append(unlisted, former)
			}
		}
	}
	return unlisted
}

// namesOf returns all names of the topic that has, or once had, one name.
func (r *Renames) namesOf(name string) names {
	nothing := topology.New()
	all := names{Topic: r.follow(name, nothing)}
	for _, former := range r.order {
		if former != all.Topic && r.follow(former, nothing) == all.Topic {
			all.Former = append(all.Former, former)
		}
	}
	return all
}

// NoteNames records what is new in the topics' names, for readers that have no config and for a later config that lacks some.
func (b *Book) NoteNames(declared *topology.Topology, by string) (err error) {
	noted := b.Renames()
	for _, topic := range declared.Topics() {
		now, changed := names{Topic: topic.Name}, noted.next[topic.Name] != ""
		for _, former := range topic.Former {
			now.Former, changed = append(now.Former, former.Name), changed || noted.next[former.Name] != topic.Name
		}
		if topic.Tiered() && changed {
			err = errors.Join(err, b.Add(New(Renamed, time.Now().UnixNano(), by, "", now)))
		}
	}
	return err
}

// Topic returns a topic by any of its names, as the archive's files and notes show it.
func (b *Book) Topic(ctx context.Context, name string) (*topology.Topic, error) {
	all := b.Renames().namesOf(name)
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
