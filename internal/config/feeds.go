package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ingestd/ingestd/internal/base/suggest"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/linefeed"
	"github.com/ingestd/ingestd/internal/ingest/socket"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/lineproto"
)

// feedTypes has the function that reads the settings of each type of feed. It adds its keys to
// those that every feed has, and reports each problem on its node.
var feedTypes = []feedType{
	{"frames", (*feedReader).readFrames},
	{"line_protocol", (*feedReader).readLines},
	{"epics", (*feedReader).readEPICS},
	{"mqtt", (*feedReader).readMQTT},
	{"opcua", (*feedReader).readOPCUA},
	{"modbus", (*feedReader).readModbus},
}

type feedType struct {
	name string
	read func(r *feedReader, n *node, known settings) ingest.FeedSpec
}

// FeedTypes returns the name of each type of feed.
func FeedTypes() (names []string) {
	for _, each := range feedTypes {
		names = append(names, each.name)
	}
	return names
}

// When a feed's silence is a fault.
const (
	DuringShot = "during_shot"
	Continuous = "continuous"
)

// Feed is one feed of a config.
type Feed struct {
	Name, Type string
	Expect     string
	MaxSilence time.Duration
	// Spec has the settings that are its type's own.
	Spec ingest.FeedSpec

	// listenerTLS is checked with the other certificates.
	listenerTLS ServerTLS
}

// Port returns where the feed listens. It has no address if the feed goes to its source.
func (f *Feed) Port() ingest.Port {
	if listener, listens := f.Spec.(ingest.Listener); listens {
		return listener.Port()
	}
	return ingest.Port{}
}

// Channels returns the series that the feed delivers in every shot, if it declares any.
func (f *Feed) Channels() []ingest.Channel {
	if declarer, declares := f.Spec.(ingest.Declarer); declares {
		return declarer.Declared()
	}
	return nil
}

// Machines returns those that the feed's channels belong to.
func (f *Feed) Machines() (machines []string) {
	for _, channel := range f.Channels() {
		if machine := channel.Topic.Machine(); !slices.Contains(machines, machine) {
			machines = append(machines, machine)
		}
	}
	return machines
}

func (c *Config) readFeeds(n *node, broken map[string]bool) {
	c.Rules.Channels = map[string]block.Series{}
	taken := map[ingest.Port]string{{Address: c.HTTP.Listen}: "http.listen"}
	if len(c.Kafka.Brokers) == 0 {
		taken[ingest.Port{Address: c.Kafka.Embedded.Listen}] = "the embedded broker"
	}
	for _, entry := range n.entries() {
		feed := (&feedReader{topology: c.Rules.Topology, broken: broken}).read(entry)
		port := feed.Port()
		if other, clash := taken[port]; clash && port.Address != "" && !strings.HasSuffix(port.Address, ":0") {
			entry.at("listen").fail("%s is also the address of %s", port.Address, other)
		}
		taken[port] = "the feed " + feed.Name
		c.Feeds = append(c.Feeds, feed)
		for _, channel := range feed.Channels() {
			c.Rules.Channels[ingest.ChannelName(channel.Topic, &channel.Series)] = channel.Series
		}
	}
}

// feedReader reads one feed.
type feedReader struct {
	topology *topology.Topology
	// broken has the topics whose own problems were reported already.
	broken map[string]bool
	feed   Feed
}

func (r *feedReader) read(n *node) Feed {
	r.feed = Feed{Name: n.name, MaxSilence: 10 * time.Second}
	feed := &r.feed
	known := settings{"type": later, "expect": oneOf(&feed.Expect, DuringShot, Continuous), "max_silence": duration(&feed.MaxSilence, time.Second)}
	if given := n.child("type"); given != nil {
		oneOf(&feed.Type, FeedTypes()...)(given)
	} else if at := slices.IndexFunc(n.entries(), func(entry *node) bool { return suggest.Nearest(entry.name, []string{"type"}) != "" }); at >= 0 {
		n.children[at].fail(`unknown key; did you mean "type"?`)
	} else {
		n.fail("type is missing")
	}
	if at := slices.Index(FeedTypes(), feed.Type); at >= 0 {
		feed.Spec = feedTypes[at].read(r, n, known)
	}
	return *feed
}

func (r *feedReader) readLines(n *node, known settings) ingest.FeedSpec {
	spec := &linefeed.Spec{}
	known["precision"] = parsed(&spec.Precision, lineproto.ParsePrecision)
	r.readSocket(n, &spec.Options, known)
	return spec
}

// readSocket reads a feed that listens or dials, and reports whether all is well.
func (r *feedReader) readSocket(n *node, o *socket.Options, known settings, required ...string) bool {
	address := func(url string) (string, error) {
		scheme, address, _ := strings.Cut(url, "://")
		o.UDP = scheme == "udp"
		if !o.UDP && scheme != "tcp" || validateAddress(address) != nil {
			return "", fmt.Errorf("%q is not tcp://HOST:PORT or udp://HOST:PORT", url)
		}
		return address, nil
	}
	o.TLS = &r.feed.listenerTLS
	maps.Copy(known, settings{"listen": parsed(&o.ListenOn, address), "dial": parsed(&o.DialTo, address), "allow": each(&o.Allow, source), "tls": r.feed.listenerTLS.read})
	if !n.read(known, required...) {
		return false
	}
	if (o.ListenOn == "") == (o.DialTo == "") {
		n.at("dial").fail("give one of listen and dial")
	} else if o.UDP && (o.DialTo != "" || n.child("tls") != nil) {
		n.fail("over UDP a feed listens, and has no tls")
	}
	for _, name := range []string{"allow", "tls"} {
		if given := n.child(name); given != nil && (o.DialTo != "" || len(given.items()) == 0) {
			given.fail("it is for a feed that listens, and cannot be empty")
		}
	}
	return true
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
