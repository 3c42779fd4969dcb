package ingest

import (
	"hash/maphash"
	"sync"
	"time"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

// seriesCount counts a topic's series. It starts afresh every so often, since shots and their keys come and go.
type seriesCount struct {
	mu                sync.Mutex
	current, previous map[uint64]struct{}
	hold              *memory.Hold
}

// countSpan is how long a count lasts, and then how long its series are still known.
const countSpan = time.Hour

func (c *seriesCount) memory() int64 {
	const seriesBytes, step = 32, 1024
	return int64(len(c.current)+len(c.previous)) / step * step * seriesBytes
}

// startAfresh runs on a timer, so that a topic which has gone quiet gives its memory back too.
func (c *seriesCount) startAfresh() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.previous, c.current = c.current, nil; len(c.previous) > 0 {
		c.begin()
	}
	c.hold.Resize(c.memory())
}

func (c *seriesCount) begin() {
	c.current = map[uint64]struct{}{}
	time.AfterFunc(countSpan, c.startAfresh)
}

var seriesSeed = maphash.MakeSeed()

// admit reports whether a series is known, or there is room for one more.
func (in *Intake) admit(topic *topology.Topic, series *block.Series, limit int) bool {
	entry, known := in.seriesCounts.Load(topic.Name)
	if !known {
		entry, _ = in.seriesCounts.LoadOrStore(topic.Name, &seriesCount{hold: in.Memory.Lasting(memory.State)})
	}
	c := entry.(*seriesCount)
	hash := maphash.String(seriesSeed, ChannelName(topic, series))

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current == nil {
		c.begin()
	}
	if _, inCurrent := c.current[hash]; inCurrent {
		return true
	} else if len(c.current) >= limit {
		_, inPrevious := c.previous[hash]
		return inPrevious
	}
	// The limit only guards against a sender's mistake. So without memory to count a series, that is stored all the same.
	if c.hold.Borrow(c.memory()) {
		c.current[hash] = struct{}{}
		delete(c.previous, hash)
	}
	return true
}
