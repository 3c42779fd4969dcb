package mqttfeed

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ingestd/ingestd/internal/kafka/record"
)

var placeholder = regexp.MustCompile(`\{([^{}/]+)\}`)

// Filter is an MQTT topic filter, by its segments. One such as {coil_id} is a + with a name.
type Filter []string

// ParseFilter checks a filter.
func ParseFilter(text string) (Filter, error) {
	filter := Filter(strings.Split(text, "/"))
	for i, segment := range filter {
		switch {
		case text == "" || strings.ContainsRune(text, 0):
			return nil, errors.New("a filter is text such as lab/{coil_id}/current")
		case i == 0 && segment == "$share":
			return nil, errors.New("a shared subscription would split a series between daemons: give each a filter of its own")
		case segment == "#" && i < len(filter)-1:
			return nil, errors.New("# can only be the last segment")
		case nameOf(segment) != "" && slices.Index(filter, segment) < i:
			return nil, fmt.Errorf("%s stands twice", segment)
		case !isWild(segment) && strings.ContainsAny(segment, "+#{}"):
			return nil, fmt.Errorf("in %q, a wildcard or a {name} is not the whole segment", segment)
		}
	}
	return filter, nil
}

func nameOf(segment string) string {
	if segment != "" && placeholder.FindString(segment) == segment {
		return segment[1 : len(segment)-1]
	}
	return ""
}

func isWild(segment string) bool { return segment == "+" || segment == "#" || nameOf(segment) != "" }

// String is the filter as a broker takes it.
func (f Filter) String() string { return placeholder.ReplaceAllString(strings.Join(f, "/"), "+") }

// Overlaps reports whether some topic matches both.
func (f Filter) Overlaps(other Filter) bool {
	for i := range max(len(f), len(other)) {
		switch {
		case i < len(f) && f[i] == "#", i < len(other) && other[i] == "#":
			return true
		case i >= min(len(f), len(other)), f[i] != other[i] && !isWild(f[i]) && !isWild(other[i]):
			return false
		}
	}
	return true
}

// Names returns those in braces in some text.
func Names(texts ...string) (names []string) {
	for _, found := range placeholder.FindAllStringSubmatch(strings.Join(texts, "/"), -1) {
		names = append(names, found[1])
	}
	return names
}

// Subscription says what the messages under a filter are. Topic, Field and the values of Tags may use the filter's names.
type Subscription struct {
	Filter Filter
	// Format is one of the record package's.
	Format       string
	Topic, Field string
	// Tags has the key, under ingest.KeyTag or its own name, labels and the shot.
	Tags      map[string]string
	Precision time.Duration
}

// origin says how to read a message of an MQTT topic, if that matches the filter.
func (s *Subscription) origin(topic string) (origin record.Origin, matches bool) {
	segments := strings.Split(topic, "/")
	if strings.ContainsAny(topic, "+#") || !s.Filter.matches(segments) {
		return origin, false
	}
	fill := func(template string) string {
		return placeholder.ReplaceAllStringFunc(template, func(name string) string { return segments[slices.Index(s.Filter, name)] })
	}
	tags := url.Values{}
	for name, template := range s.Tags {
		tags.Set(name, fill(template))
	}
	return record.Origin{Format: s.Format, Precision: int64(s.Precision), Target: fill(s.Topic), Field: fill(s.Field), Tags: tags.Encode()}, true
}

func (f Filter) matches(segments []string) bool {
	for i, own := range f {
		if own == "#" {
			return true
		} else if i == len(segments) || own != segments[i] && !isWild(own) {
			return false
		}
	}
	return len(f) == len(segments)
}
