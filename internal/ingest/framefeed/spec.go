package framefeed

import (
	"time"

	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/socket"
)

// Spec is the settings of a digitizer's feed.
type Spec struct {
	socket.Options
	Digitizer Options
}

// Open implements ingest.FeedSpec.
func (s *Spec) Open(c ingest.FeedContext) (ingest.Feed, error) {
	rows := New(c.Name, s.Digitizer, c.Intake)
	rows.Health = c.Health
	settings := s.Options
	// Only the first row of a burst takes its time from its arrival, but a pause must not pass for the gap between two.
	settings.MayPause = min(10*time.Millisecond, s.Digitizer.BurstGap/2)
	if !s.Digitizer.Layout.Plain() {
		settings.StreamBytes = int64(2*leastRead + 3*s.Digitizer.RowSize()) // a packet waits until the next confirms it
	}
	network, err := settings.NewFeed(c, rows.NewReader, func() socket.Receiver { return rows.NewDecoded() })
	if err != nil {
		return nil, err
	}
	return &opened{network, rows}, nil
}

// Buffers implements ingest.Buffered. The rows are in memory as they came, as columns, and on their way to the spool.
func (s *Spec) Buffers(rules *ingest.Rules) int64 {
	const channelBytes = 2 << 10
	return s.Options.Buffers(rules) + int64(max(s.Digitizer.readSize(rules)*7/2, s.Digitizer.oneRowMemory())) + channelBytes*int64(len(s.Digitizer.Channels))
}

// Declared implements ingest.Declarer.
func (s *Spec) Declared() (channels []ingest.Channel) {
	for _, channel := range s.Digitizer.Channels {
		channels = append(channels, ingest.Channel{Topic: channel.Topic, Series: channel.Series})
	}
	return channels
}

// opened is the network side of a feed, with what turns its bytes into blocks.
type opened struct {
	ingest.Feed
	rows *Feed
}

// Follow implements ingest.Successor.
func (o *opened) Follow(stopped ingest.Feed) {
	if earlier, isDigitizer := stopped.(*opened); isDigitizer {
		o.rows.Follow(earlier.rows)
	}
}
