package mqttfeed

import (
	"net/url"
	"slices"
	"strings"
	"testing"
)

func FuzzFilter(f *testing.F) {
	f.Add("a/{k}/#", "+/b", "a/b")
	f.Add("{k}", "#", "{x}&=")
	f.Fuzz(func(t *testing.T, first, second, topic string) {
		one, err := ParseFilter(first)
		other, otherErr := ParseFilter(second)
		if err != nil || otherErr != nil {
			return
		}
		s := Subscription{Filter: one, Tags: map[string]string{}}
		for _, name := range Names(one...) {
			s.Tags[name] = "{" + name + "}"
		}
		origin, matches := s.origin(topic)
		if matches && other.matches(strings.Split(topic, "/")) && !one.Overlaps(other) {
			t.Fatal("both match, and yet they do not overlap")
		}
		tags, _ := url.ParseQuery(origin.Tags)
		for name, template := range s.Tags {
			if matches && tags.Get(name) != strings.Split(topic, "/")[slices.Index(one, template)] {
				t.Fatalf("the tags are %q", origin.Tags)
			}
		}
	})
}
