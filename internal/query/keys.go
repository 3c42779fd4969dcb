package query

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ingestd/ingestd/internal/base/suggest"
)

// mostOffered bounds the keys that are kept in order to suggest one for a misspelt key.
const mostOffered = 20_000

// keyChoice is the keys and patterns of a query, in the order asked for.
type keyChoice struct {
	asked []string
	// literal maps each plain key to its index in asked, and patterns has the indexes of the patterns.
	literal  map[string]int
	patterns []int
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
	return c
}

// rank returns the index of the first key or pattern of the query that matches a key.
func (c *keyChoice) rank(key string) (place int, wanted bool) {
	place, wanted = c.literal[key]
	for _, at := range c.patterns {
		if (!wanted || at < place) && matches(c.asked[at], key) {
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
		if matches(c.asked[at], key) {
			c.found[at], wanted = true, true
		}
	}
	if len(c.others) < mostOffered {
		c.others[key] = true
	}
	return wanted
}

// unknown returns an error for the first key or pattern that matches no key of the topic.
func (c *keyChoice) unknown(topic string) error {
	if place := slices.Index(c.found, false); place >= 0 {
		key := c.asked[place]
		return fmt.Errorf("%w: %s has no key %.256q%s", ErrNotFound, topic, key, suggest.Hint(key, slices.Sorted(maps.Keys(c.others))))
	}
	return nil
}

// matches reports whether a key fits a pattern that has at least one *, which stands for any text.
func matches(pattern, key string) bool {
	prefix, pattern, _ := strings.Cut(pattern, "*")
	key, fits := strings.CutPrefix(key, prefix)
	for fits {
		part, rest, more := strings.Cut(pattern, "*")
		if !more {
			return strings.HasSuffix(key, part)
		}
		_, key, fits = strings.Cut(key, part)
		pattern = rest
	}
	return false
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
