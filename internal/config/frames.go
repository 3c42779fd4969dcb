package config

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/framefeed"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/frames"
)

func (r *feedReader) readFrames(n *node, known settings) ingest.FeedSpec {
	var topic *topology.Topic
	spec := &framefeed.Spec{}
	options, anchor := &spec.Digitizer, ""
	options.BurstGap, options.MaxSkew = time.Second, time.Second
	maps.Copy(known, settings{
		"topic":      r.topic(&topic),
		"sample":     parsed(&options.Sample, frames.ParseSample),
		"rate":       number(&options.RateHz, block.MinRateHz, block.MaxRateHz),
		"burst_gap":  duration(&options.BurstGap, time.Millisecond),
		"max_skew":   duration(&options.MaxSkew, 0),
		"anchor":     oneOf(&anchor, "arrival", "trigger"),
		"pretrigger": integer(&options.Pretrigger, 0, math.MaxInt32),
		"channels":   later, "layout": later,
	})
	if !r.readSocket(n, &spec.Options, known, "sample", "rate", "channels") {
		return spec
	}
	r.readChannels(n, options, topic)
	if layout := n.child("layout"); layout != nil && len(options.Channels) == len(n.child("channels").children) && len(options.Channels) > 0 {
		readLayout(layout, options, spec.UDP)
	}
	const largestDatagram = 65507
	if len(options.Channels) > 0 && spec.UDP && options.RowSize() > largestDatagram {
		n.at("listen").fail("a row has %d bytes, and a datagram has whole rows and at most %d bytes: use TCP", options.RowSize(), largestDatagram)
	}
	options.AtTrigger = anchor == "trigger"
	if !options.AtTrigger && n.child("pretrigger") != nil {
		n.at("pretrigger").fail("it needs `anchor: trigger`")
	} else if options.AtTrigger && options.Layout.Header.Time.Size > 0 {
		n.at("anchor").fail("the header has a time, which is the anchor: leave out one of them")
	} else if options.AtTrigger && slices.ContainsFunc(options.Channels, func(c framefeed.Channel) bool { return c.Topic.Machine() != options.Channels[0].Topic.Machine() }) {
		n.at("anchor").fail("a trigger is one machine's, and the channels are of several")
	}
	return spec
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
		if len(options.Channels) > 0 && channel.Elements() != options.Channels[0].Elements() {
			item.fail("its samples have %d numbers each, and those of the first channel %d: give it a feed of its own", channel.Elements(), options.Channels[0].Elements())
			return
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
	n.read(settings{
		"topic":         r.topic(&topic),
		"key":           text(&given.Key),
		"labels":        later,
		"offset_binary": truth(&channel.OffsetBinary),
		"slope":         number(&given.Slope, -math.MaxFloat64, math.MaxFloat64),
		"intercept":     number(&given.Intercept, -math.MaxFloat64, math.MaxFloat64),
		"unit":          text(&given.Unit),
	})
	named = n.child("topic") != nil
	if topic == nil {
		return channel, named
	}
	if given.Slope == 0 {
		n.at("slope").fail("a slope of 0 would give every sample the same value")
	}
	given.Labels, given.Unit = readLabels(n, topic), cmp.Or(given.Unit, ingest.NewIdentity(topic).Unit)
	if n.child("key") == nil && !topic.ShotKeyed() && topic.Fed() {
		n.fail("key is missing")
	}
	return framefeed.Channel{Topic: topic, Series: given, OffsetBinary: channel.OffsetBinary}, named
}
