package config

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/ingestd/ingestd/internal/base/suggest"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/epicsfeed"
	"github.com/ingestd/ingestd/internal/ingest/framefeed"
	"github.com/ingestd/ingestd/internal/ingest/mqttfeed"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/lineproto"
)

// The types of feed.
const (
	Frames       = "frames"
	LineProtocol = "line_protocol"
	EPICS        = "epics"
	MQTT         = "mqtt"
)

// When a feed's silence is a fault.
const (
	DuringShot = "during_shot"
	Continuous = "continuous"
)

// Feed is one feed. One of frames or of lines has one of Listen and Dial.
type Feed struct {
	Name, Type string
	Expect     string
	MaxSilence time.Duration

	Listen, Dial string
	UDP          bool
	Allow        []netip.Prefix
	TLS          ServerTLS

	Precision time.Duration // of line protocol
	Frames    framefeed.Options
	EPICS     epicsfeed.Options
	MQTT      mqttfeed.Options
	BrokerTLS ClientTLS
}

func (c *Config) readFeeds(n *node, broken map[string]bool) {
	c.Rules.Channels = map[string]block.Series{}
	taken := map[string]string{c.HTTP.Listen: "http.listen"}
	if len(c.Kafka.Brokers) == 0 {
		taken[c.Kafka.Embedded.Listen] = "the embedded broker"
	}
	for _, entry := range n.entries() {
		feed := (&feedReader{topology: c.Rules.Topology, broken: broken}).read(entry)
		port := feed.Listen
		if feed.UDP {
			port += "/udp"
		}
		if other, clash := taken[port]; clash && feed.Listen != "" && !strings.HasSuffix(feed.Listen, ":0") {
			entry.at("listen").fail("%s is also the address of %s", feed.Listen, other)
		}
		taken[port] = "the feed " + feed.Name
		c.Feeds = append(c.Feeds, feed)
		for _, channel := range feed.Frames.Channels {
			c.Rules.Channels[ingest.ChannelName(channel.Topic, &channel.Series)] = channel.Series
		}
	}
}

type feedReader struct {
	topology *topology.Topology
	broken   map[string]bool
}

func (r *feedReader) read(n *node) Feed {
	feed := Feed{Name: n.name, MaxSilence: 10 * time.Second}
	known := settings{"type": later, "expect": oneOf(&feed.Expect, DuringShot, Continuous), "max_silence": duration(&feed.MaxSilence, time.Second)}
	if given := n.child("type"); given != nil {
		oneOf(&feed.Type, Frames, LineProtocol, EPICS, MQTT)(given)
	} else if at := slices.IndexFunc(n.entries(), func(entry *node) bool { return suggest.Nearest(entry.name, []string{"type"}) != "" }); at >= 0 {
		n.children[at].fail(`unknown key; did you mean "type"?`)
	} else {
		n.fail("type is missing")
	}
	switch feed.Type {
	case Frames:
		r.readFrames(n, &feed, known)
	case LineProtocol:
		known["precision"] = parsed(&feed.Precision, lineproto.ParsePrecision)
		feed.readSocket(n, known)
	case EPICS:
		r.readEPICS(n, &feed.EPICS, known)
	case MQTT:
		r.readMQTT(n, &feed, known)
	}
	return feed
}

// readSocket reads a feed that listens or dials, and reports whether all is well.
func (f *Feed) readSocket(n *node, known settings, required ...string) bool {
	maps.Copy(known, settings{"listen": parsed(&f.Listen, f.parseSocket), "dial": parsed(&f.Dial, f.parseSocket), "allow": each(&f.Allow, source), "tls": f.TLS.read})
	if !n.read(known, required...) {
		return false
	}
	if (f.Listen == "") == (f.Dial == "") {
		n.at("dial").fail("give one of listen and dial")
	} else if f.UDP && (f.Dial != "" || n.child("tls") != nil) {
		n.fail("over UDP a feed listens, and has no tls")
	}
	for _, name := range []string{"allow", "tls"} {
		if given := n.child(name); given != nil && (f.Dial != "" || len(given.items()) == 0) {
			given.fail("it is for a feed that listens, and cannot be empty")
		}
	}
	return true
}

func (f *Feed) parseSocket(url string) (string, error) {
	scheme, address, _ := strings.Cut(url, "://")
	if f.UDP = scheme == "udp"; !f.UDP && scheme != "tcp" || validateAddress(address) != nil {
		return "", fmt.Errorf("%q is not tcp://HOST:PORT or udp://HOST:PORT", url)
	}
	return address, nil
}

func (r *feedReader) topic(into **topology.Topic) setter {
	return parsed(into, func(name string) (*topology.Topic, error) {
		if r.broken[name] {
			return nil, nil
		}
		return r.topology.Find(name)
	})
}

// readLabels returns those under a node in their topic's order.
func readLabels(n *node, topic *topology.Topic) []string {
	labels := make([]string, len(topic.Labels))
	if n = n.child("labels"); n == nil {
		return labels
	}
	for _, label := range n.entries() {
		if at := slices.Index(topic.Labels, label.name); at >= 0 {
			text(&labels[at])(label)
		} else {
			label.fail("%s has no such label%s", topic.Name, suggest.Hint(label.name, topic.Labels))
		}
	}
	return labels
}
