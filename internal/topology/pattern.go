package topology

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ingestd/ingestd/internal/base/suggest"
)

// Pattern selects topics by their segments: * is exactly one, and > is one or more at the end.
type Pattern string

// Matches reports whether the pattern selects a name.
func (p Pattern) Matches(name string) bool {
	segments := strings.Split(name, ".")
	for wanted := range strings.SplitSeq(string(p), ".") {
		switch {
		case len(segments) == 0:
			return false
		case wanted == ">":
			return true
		case wanted != "*" && wanted != segments[0]:
			return false
		}
		segments = segments[1:]
	}
	return len(segments) == 0
}

// Selects reports whether the pattern matches a topic's name, cleaned or as it was declared.
func (p Pattern) Selects(topic *Topic) bool {
	return p.Matches(topic.Name) || topic.Original != "" && p.Matches(topic.Original)
}

// Pattern reads a pattern that selects at least one topic. An alias stands for its topic's name.
func (t *Topology) Pattern(text string) (Pattern, error) {
	if topic := t.Lookup(text); topic != nil {
		return Pattern(topic.Name), nil
	}
	segments := strings.Split(text, ".")
	if at := slices.Index(segments, ">"); at >= 0 && at < len(segments)-1 {
		return "", fmt.Errorf("in %.256q, > may only be the last segment; * stands for one segment anywhere", text)
	}
	if len(t.Select(Pattern(text))) > 0 {
		return Pattern(text), nil
	}
	if prefix := strings.TrimRight(text, ".*>"); len(t.Select(Pattern(prefix+".>"))) > 0 {
		return "", fmt.Errorf("%.256q matches no topic, since * is exactly one whole segment; did you mean %q, for all below it?", text, prefix+".>")
	}
	var offers []string
	for _, topic := range t.topics {
		first, _, _ := strings.Cut(topic.Name, ".")
		if topic.Class != DeadLetter {
			offers = append(offers, topic.Name, first+".>")
		}
	}
	if nearest := suggest.Nearest(text, offers); nearest != "" {
		return "", fmt.Errorf("%.256q matches no topic; did you mean %q?", text, nearest)
	}
	return "", fmt.Errorf("%.256q matches no topic: * is exactly one segment, and > is one or more at the end, as in %q", text, offers[1])
}

// Select returns the topics that a pattern matches. It matches dead letters only if it starts with their prefix.
func (t *Topology) Select(pattern Pattern) (selected []*Topic) {
	for _, topic := range t.topics {
		if topic == t.Own(HostReported) && string(pattern) != topic.Name {
			continue
		}
		if pattern.Selects(topic) && (topic.Class != DeadLetter || strings.HasPrefix(string(pattern), deadLetterPrefix)) {
			selected = append(selected, topic)
		}
	}
	return selected
}

// KeyMatches reports whether a key fits a pattern that has at least one *, which stands for any text.
func KeyMatches(pattern, key string) bool {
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
