package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/framefeed"
	"github.com/ingestd/ingestd/internal/suggest"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/frames"
	"github.com/ingestd/ingestd/internal/wire/lineproto"
)

// The types of feed.
const (
	Frames       = "frames"
	LineProtocol = "line_protocol"
)

// When a feed's silence is a fault.
const (
	DuringShot = "during_shot"
	Continuous = "continuous"
)

// Feed is one feed over TCP. It has one of Listen and Dial.
type Feed struct {
	Name, Type   string
	Listen, Dial string
	Expect       string
	MaxSilence   time.Duration
	Allow        []netip.Prefix
	TLS          ServerTLS
	Precision    time.Duration     // of line protocol
	Frames       framefeed.Options // of frames
}

func (c *Config) readFeeds(n *node, broken map[string]bool) {
	c.Rules.Channels = map[string]block.Series{}
	taken := map[string]string{c.HTTP.Listen: "http.listen"}
	if len(c.Kafka.Brokers) == 0 {
		taken[c.Kafka.Embedded.Listen] = "the embedded broker"
	}
	for _, entry := range n.entries() {
		feed := (&feedReader{topology: c.Rules.Topology, broken: broken}).read(entry)
		if other, clash := taken[feed.Listen]; clash && feed.Listen != "" && !strings.HasSuffix(feed.Listen, ":0") {
			entry.at("listen").fail("%s is also the address of %s", feed.Listen, other)
		}
		taken[feed.Listen] = "the feed " + feed.Name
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
	feed, before := Feed{Name: n.name, MaxSilence: 10 * time.Second}, len(n.document.problems)
	if given := n.child("type"); given != nil {
		oneOf(&feed.Type, Frames, LineProtocol)(given)
	}
	known := settings{
		"type":        func(*node) {},
		"listen":      parsed(&feed.Listen, parseTCP),
		"dial":        parsed(&feed.Dial, parseTCP),
		"allow":       each(&feed.Allow, source),
		"tls":         feed.TLS.read,
		"expect":      oneOf(&feed.Expect, DuringShot, Continuous),
		"max_silence": duration(&feed.MaxSilence, time.Second),
	}
	lineSettings := settings{"precision": parsed(&feed.Precision, lineproto.ParsePrecision)}
	var topic *topology.Topic
	frameSettings := r.frameSettings(&feed.Frames, &topic)
	// Until the type is known, the keys of every type are.
	if feed.Type != Frames {
		maps.Copy(known, lineSettings)
	}
	if feed.Type != LineProtocol {
		maps.Copy(known, frameSettings)
	}
	if feed.Type == Frames {
		feed.Frames.BurstGap, feed.Frames.MaxSkew = time.Second, time.Second
		n.read(known, "sample", "rate", "channels")
	} else {
		n.read(known, "type")
	}
	if len(n.document.problems) > before {
		return feed
	}
	if (feed.Listen == "") == (feed.Dial == "") {
		n.at("dial").fail("give one of listen and dial")
	}
	for _, name := range []string{"allow", "tls"} {
		if given := n.child(name); given != nil && (feed.Dial != "" || len(given.items()) == 0) {
			given.fail("it is for a feed that listens, and cannot be empty")
		}
	}
	if feed.Type == Frames {
		r.readChannels(n, &feed.Frames, topic)
	}
	return feed
}

func parseTCP(url string) (string, error) {
	address, ok := strings.CutPrefix(url, "tcp://")
	if strings.HasPrefix(url, "udp://") {
		return "", errors.New("this version of ingestd reads feeds over TCP only")
	} else if !ok || validateAddress(address) != nil {
		return "", fmt.Errorf("%q is not tcp://HOST:PORT", url)
	}
	return address, nil
}

func (r *feedReader) frameSettings(options *framefeed.Options, topic **topology.Topic) settings {
	return settings{
		"topic":     r.topic(topic),
		"sample":    parsed(&options.Sample, frames.ParseSample),
		"rate":      number(&options.RateHz, block.MinRateHz, block.MaxRateHz),
		"burst_gap": duration(&options.BurstGap, time.Millisecond),
		"max_skew":  duration(&options.MaxSkew, 0),
		"channels":  func(*node) {},
	}
}

func (r *feedReader) topic(into **topology.Topic) setter {
	return parsed(into, func(name string) (*topology.Topic, error) {
		if r.broken[name] {
			return nil, nil
		}
		return r.topology.Find(name)
	})
}

func (r *feedReader) readChannels(feed *node, options *framefeed.Options, topic *topology.Topic) {
	n := feed.child("channels")
	if !n.is(list) {
		return
	} else if count := len(n.children); count == 0 || count > framefeed.MaxChannels {
		n.fail("a feed has 1 to %d channels", framefeed.MaxChannels)
		return
	}
	lines := map[string]int{}
	for _, item := range n.children {
		before := len(n.document.problems)
		channel, named := r.readChannel(item, topic)
		if channel.Topic == nil && !named && feed.child("topic") == nil {
			feed.fail("topic is missing, here or on each channel")
			return
		}
		if channel.Topic == nil || len(n.document.problems) > before || !item.check(channel.Validate(options.Sample)) {
			return // the other channels would mostly say the same
		}
		identity := ingest.ChannelName(channel.Topic, &channel.Series)
		if line, repeated := lines[identity]; repeated {
			item.fail("the channel on line %d has the same key and labels", line)
		}
		lines[identity] = item.line
		options.Channels = append(options.Channels, channel)
	}
}

// readChannel also reports whether the channel names a topic of its own.
func (r *feedReader) readChannel(n *node, topic *topology.Topic) (channel framefeed.Channel, named bool) {
	given := block.Series{Slope: 1}
	var labels *node
	n.read(settings{
		"topic":     r.topic(&topic),
		"key":       text(&given.Key),
		"labels":    func(n *node) { labels = n },
		"slope":     number(&given.Slope, -math.MaxFloat64, math.MaxFloat64),
		"intercept": number(&given.Intercept, -math.MaxFloat64, math.MaxFloat64),
		"unit":      text(&given.Unit),
	})
	if named = n.child("topic") != nil; topic == nil {
		return channel, named
	}
	if given.Slope == 0 {
		n.at("slope").fail("a slope of 0 would give every sample the same value")
	}
	blank := ingest.NewIdentity(topic)
	given.Labels, given.Unit = blank.Labels, cmp.Or(given.Unit, blank.Unit)
	if n.child("key") == nil && !topic.ShotKeyed() && topic.Fed() {
		n.fail("key is missing")
	}
	if labels != nil {
		for _, label := range labels.entries() {
			if at := slices.Index(topic.Labels, label.name); at >= 0 {
				text(&given.Labels[at])(label)
			} else {
				label.fail("%s has no such label%s", topic.Name, suggest.Hint(label.name, topic.Labels))
			}
		}
	}
	return framefeed.Channel{Topic: topic, Series: given}, named
}
