package framefeed

import (
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/frames"
)

// On a topic whose field has a shape, a channel's sample is one whole array, such as a camera's frame.

// Elements is the count of numbers in one sample of the channel.
func (c *Channel) Elements() int {
	field := &c.Topic.Fields[0]
	return field.Width() / field.Type.Size()
}

func (o *Options) newSplitter() frames.Splitter {
	return frames.Splitter{Sample: o.Sample, Channels: len(o.Channels), Elements: o.Channels[0].Elements()}
}

// RowSize is the bytes of one sample of every channel, as they are sent.
func (o *Options) RowSize() (size int) {
	for i := range o.Channels {
		size += o.Channels[i].Elements() * o.Sample.Type.Size()
	}
	return size
}

// widestSample is the most bytes that a channel's sample takes once it is stored, with a time of its own.
func (o *Options) widestSample() (size int) {
	for i := range o.Channels {
		size = max(size, o.Channels[i].Topic.Fields[0].Width(), topology.Float64.Size())
	}
	return size + topology.Timestamp.Size()
}

// oneRowMemory is what the feed takes if a single row is more than it would read at once:
// the row as it came, its samples on their way to the spool, and one that is being converted.
func (o *Options) oneRowMemory() int {
	size := o.RowSize() + max(o.RowSize(), o.widestSample())
	if len(o.Channels) > 1 || o.widestSample() > o.RowSize()+topology.Timestamp.Size() {
		size += o.widestSample()
	}
	return size
}
