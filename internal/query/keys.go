package query

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/base/suggest"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/topology"
)

// mostOffered bounds the keys that are kept in order to suggest one for a misspelt key.
const mostOffered = 20_000

// keyChoice is the keys and patterns of a query, in the order asked for.
type keyChoice struct {
	asked []string
	// literal maps each plain key to its index in asked, and patterns has the indexes of the patterns.
	literal  map[string]int
	patterns []int
	// sorted has the plain keys in order.
	sorted []string
	// found tells, for each entry of asked, whether the topic has such a key. others has some of the topic's keys, to suggest.
	found  []bool
	others map[string]bool
	// spelled collects each pattern that turns out to be the exact name of a key. respelled is set when one is added.
	spelled   map[string]bool
	respelled bool
}

func newKeyChoice(asked []string, spelled map[string]bool) keyChoice {
	c := keyChoice{asked: asked, literal: map[string]int{}, found: make([]bool, len(asked)), others: map[string]bool{}, spelled: spelled}
	for place, key := range asked {
		if strings.Contains(key, "*") && !spelled[key] {
			c.patterns = append(c.patterns, place)
		} else {
			c.literal[key] = place
		}
	}
	c.sorted = slices.Sorted(maps.Keys(c.literal))
	return c
}

func prefixOf(pattern string) string {
	prefix, _, _ := strings.Cut(pattern, "*")
	return prefix
}

// wantsBetween reports whether a key from one up to and including another may be wanted.
func (c *keyChoice) wantsBetween(least, greatest string) bool {
	if at, _ := slices.BinarySearch(c.sorted, least); len(c.asked) == 0 || at < len(c.sorted) && c.sorted[at] <= greatest {
		return true
	}
	return slices.ContainsFunc(c.patterns, func(at int) bool {
		prefix := prefixOf(c.asked[at])
		return prefix <= greatest && (least <= prefix || strings.HasPrefix(least, prefix))
	})
}

// matching yields the series of a partition that one key or pattern stands for.
func (c *keyChoice) matching(asked string, partition *coldindex.Partition) iter.Seq[coldindex.SeriesName] {
	if _, plain := c.literal[asked]; plain {
		return partition.SeriesOf(asked)
	}
	return func(yield func(coldindex.SeriesName) bool) {
		for name := range partition.SeriesFrom(prefixOf(asked)) {
			if topology.KeyMatches(asked, name.Key()) && !yield(name) {
				return
			}
		}
	}
}

// among yields the series of a partition whose keys are wanted, once for each key or pattern that they match.
func (c *keyChoice) among(partition *coldindex.Partition) iter.Seq[coldindex.SeriesName] {
	if len(c.asked) == 0 {
		return partition.SeriesFrom("")
	}
	return func(yield func(coldindex.SeriesName) bool) {
		for _, asked := range c.asked {
			for name := range c.matching(asked, partition) {
				if !yield(name) {
					return
				}
			}
		}
	}
}

// noteFiles learns which of the keys and patterns a partition's files have.
func (c *keyChoice) noteFiles(ctx context.Context, partition *coldindex.Partition) {
	noteFirst := func(names iter.Seq[coldindex.SeriesName]) {
		for name := range names {
			c.note(name.Key())
			break
		}
	}
	for place, asked := range c.asked {
		if !c.found[place] && ctx.Err() == nil {
			noteFirst(c.matching(asked, partition))
		}
	}
	for _, at := range c.patterns {
		noteFirst(partition.SeriesOf(c.asked[at]))
	}
}

// noteShots is noteFiles for a topic whose key is the shot.
func (c *keyChoice) noteShots(timeline *shot.Timeline) {
	for _, asked := range c.asked {
		if _, _, known := timeline.Find(asked); known {
			c.note(asked)
		}
	}
	for s := range timeline.Backward("") {
		if !slices.ContainsFunc(c.patterns, func(at int) bool { return !c.found[at] }) {
			return
		}
		c.note(s.ID)
	}
}

// rank returns the index of the first key or pattern of the query that matches a key.
func (c *keyChoice) rank(key string) (place int, wanted bool) {
	place, wanted = c.literal[key]
	for _, at := range c.patterns {
		if (!wanted || at < place) && topology.KeyMatches(c.asked[at], key) {
			return at, true
		}
	}
	return place, wanted || len(c.asked) == 0
}

func (c *keyChoice) wants(key string) bool {
	_, wanted := c.rank(key)
	return wanted
}

// note learns that the topic has a key, and reports whether it is wanted.
func (c *keyChoice) note(key string) (wanted bool) {
	if len(c.asked) == 0 {
		return true
	}
	place, wanted := c.literal[key]
	if wanted {
		c.found[place] = true
	}
	for _, at := range c.patterns {
		if c.asked[at] == key {
			c.spelled[key], c.respelled = true, true
		}
		if topology.KeyMatches(c.asked[at], key) {
			c.found[at], wanted = true, true
		}
	}
	if len(c.others) < mostOffered {
		c.others[key] = true
	}
	return wanted
}

// unknownKey returns an error for the first key or pattern that matches no key of the topic.
func (r *Result) unknownKey() error {
	c := &r.keys
	place := slices.Index(c.found, false)
	if place < 0 {
		return nil
	}
	for s := range r.timeline.Latest(mostOffered) {
		if r.Topic.ShotKeyed() {
			c.others[s.ID] = true
		}
	}
	for _, p := range r.parts {
		for i := range p.snapshot.Partitions {
			for name := range p.snapshot.Partitions[i].SeriesFrom("") {
				if c.others[name.Key()] = true; len(c.others) >= mostOffered {
					break
				}
			}
			if err := p.snapshot.Partitions[i].SeriesErr(); err != nil {
				return err
			}
		}
	}
	key := c.asked[place]
	return fmt.Errorf("%w: %s has no key %.256q%s", ErrNotFound, r.Topic.Name, key, suggest.Hint(key, slices.Sorted(maps.Keys(c.others))))
}

// withoutRepeats keeps the first of each name.
func withoutRepeats(names []string) (kept []string) {
	seen := map[string]bool{}
	for _, name := range names {
		if !seen[name] {
			seen[name], kept = true, append(kept, name)
		}
	}
	return kept
}
