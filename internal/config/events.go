package config

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/events"
	"github.com/ingestd/ingestd/internal/topology"
)

func readEvents(site *topology.Conventions, window *time.Duration) setter {
	prefix := func(into *string) setter { return checked(into, topology.ValidatePrefix) }
	return func(n *node) {
		n.read(settings{
			"prefix":              prefix(&site.Prefix),
			"deprecated_prefixes": each(&site.Deprecated, prefix),
			"past_tense":          each(&site.PastTense, text),
			"domains":             func(n *node) { site.Domains = readDomains(n) },
			"repeat_window":       duration(window, time.Second),
		})
		if slices.Contains(site.Deprecated, site.Prefix) {
			n.at("deprecated_prefixes").fail("%q is the prefix in use", site.Prefix)
		}
	}
}

func matching(pattern, rule string) func(*string) setter {
	return func(into *string) setter {
		return checked(into, func(text string) error {
			if !regexp.MustCompile(pattern).MatchString(text) {
				return errors.New(rule)
			}
			return nil
		})
	}
}

// readDomains takes a list of domains, or a mapping of each to its entities.
func readDomains(n *node) map[string][]string {
	domain := matching(`^[a-z0-9_-]+$`, "a domain is one segment, in lower case")
	entity := matching(`^[a-z0-9]+$`, "an entity is letters in lower case and digits, with no separator")
	domains := map[string][]string{}
	for _, child := range n.children {
		var name string
		var entities []string
		if n.kind == mapping {
			domain(&name)(child.asName())
			each(&entities, entity)(child)
		} else {
			domain(&name)(child)
		}
		domains[name] = entities
	}
	if n.kind == scalar {
		n.fail("expected a list of domains, or a mapping of each to its entities")
	}
	return domains
}

func (c *Config) readSubscriptions(n *node) {
	for _, entry := range n.entries() {
		s := events.Subscription{Attempts: 6, Timeout: 10 * time.Second, Backoff: time.Second}
		var patterns []topology.Pattern
		var address *url.URL
		matching(`^[a-zA-Z0-9][a-zA-Z0-9_.-]{0,63}$`, "a subscription's name is up to 64 letters, digits, _, . and -")(&s.Name)(entry.asName())
		entry.read(settings{
			"pattern":  each(&patterns, func(into *topology.Pattern) setter { return parsed(into, c.Rules.Topology.Pattern) }),
			"url":      parsed(&address, parseHTTPURL),
			"token":    checked(&s.Token, validateToken),
			"attempts": integer(&s.Attempts, 1, 1000),
			"timeout":  duration(&s.Timeout, time.Millisecond),
			"backoff":  duration(&s.Backoff, time.Millisecond),
		}, "pattern", "url")
		for _, topic := range c.Rules.Topology.Topics() {
			if topic.Class == topology.Event && slices.ContainsFunc(patterns, func(pattern topology.Pattern) bool { return pattern.Selects(topic) }) {
				s.Topics = append(s.Topics, topic.Name)
			}
		}
		if address == nil || entry.child("pattern") == nil || slices.Contains(patterns, "") {
			continue
		}
		if len(s.Topics) == 0 {
			entry.at("pattern").fail("it matches no topic of the class event, and only events are delivered")
		}
		s.URL = address.String()
		c.Subscriptions = append(c.Subscriptions, s)
	}
}
