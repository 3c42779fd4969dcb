package config

import (
	"math"
	"time"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/ingest"
)

func (c *Config) readLimits(n *node) {
	limits := &c.Rules.Limits
	n.read(settings{
		"memory":      size(&c.Memory, 1, anySize),
		"stall_time":  duration(&c.StallTime, 100*time.Millisecond),
		"line_size":   size(&limits.LineSize, 64, 16*mebibyte),
		"body_size":   size(&limits.BodySize, 64, gibibyte),
		"series":      integer(&limits.Series, 1, math.MaxInt32),
		"connections": integer(&limits.Connections, 1, math.MaxInt32),
		"idle_time":   duration(&limits.IdleTime, time.Second),
	})
}

// FeedBuffers is the memory that is set aside for the feeds whose senders cannot wait.
func (c *Config) FeedBuffers() int64 { return c.buffersUnder(c.Rules) }

func (c *Config) buffersUnder(rules *ingest.Rules) (bytes int64) {
	for _, feed := range c.Feeds {
		if buffered, is := feed.Spec.(ingest.Buffered); is && c.Runs(Ingest) {
			bytes += buffered.Buffers(rules)
		}
	}
	return bytes
}

// fitSamples refuses a limit on memory that has no room for the samples of a topic.
func (c *Config) fitSamples(root *node) {
	if c.Rules.Topology == nil {
		return
	}
	for _, topic := range c.Rules.Topology.Topics() {
		if size := topic.FixedArrays(); size > c.Memory.LargestSample() && c.Memory >= memory.LeastLimit {
			root.at("limits").at("memory").fail("one sample of %s takes %d bytes, which needs a limit of at least %dMiB", topic.Name, size, memory.LeastForSample(size)>>20)
			return
		}
	}
}

// fitFeeds cuts the buffers of all feeds alike, as far as the limit on memory needs. It refuses a limit for which that is not enough.
func (c *Config) fitFeeds(root *node) {
	most, least := c.buffersUnder(&ingest.Rules{}), c.buffersUnder(&ingest.Rules{BufferCut: 1})
	switch needed := memory.LeastFor(least); {
	case c.Memory < needed && needed > memory.LeastLimit:
		root.at("limits").at("memory").fail("the buffers of the feeds do not fit in %dMiB, and need a limit of at least %dMiB: raise it, or share the feeds among several daemons",
			c.Memory>>20, needed>>20)
	case c.Memory < needed:
		root.at("limits").at("memory").fail("a daemon with these feeds needs at least %dMiB", needed>>20)
	case most > c.Memory.ForFeeds():
		c.Rules.BufferCut = float64(most-c.Memory.ForFeeds()) / float64(most-least)
	}
}
