package ingest

import (
	"context"
	"crypto/tls"
	"io"
	"net"

	"github.com/ingestd/ingestd/internal/base/health"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

// FeedSpec is the settings of one feed. It holds only data, so that a reload can tell by comparing whether the feed changed.
type FeedSpec interface {
	// Open returns the feed, which does nothing until it is run. A reload may drop it without running it.
	Open(FeedContext) (Feed, error)
}

// FeedContext is what a daemon gives a feed.
type FeedContext struct {
	Name   string
	Intake *Intake
	Health *health.Board
	// Socket is set if the spec is a Listener with a port. The daemon closes it.
	Socket Socket
}

// Feed takes samples from one source into the spool.
type Feed interface {
	// Run takes in samples until ctx ends, and then writes what it still holds.
	Run(ctx context.Context)
	// Flush writes all that has come so far to the spool.
	Flush(ctx context.Context) error
	// Address is where the feed listens, or where it finds its source.
	Address() string
}

// Listener is a FeedSpec whose senders may come to it. The daemon opens its socket before
// a reload changes anything, and keeps the socket open when only other settings change.
type Listener interface {
	// Port has no address if this feed goes to its source.
	Port() Port
	Listen(ctx context.Context) (Socket, error)
}

// Port is where a feed listens. Over UDP there are no connections, so only silence shows that a sender is gone.
type Port struct {
	Address string
	UDP     bool
}

// Socket is an open port.
type Socket interface {
	io.Closer
	Addr() net.Addr
}

// Buffered is a FeedSpec whose senders cannot wait, and whose buffers therefore have memory set aside.
type Buffered interface {
	// Buffers returns the bytes that they take under some rules.
	Buffers(*Rules) int64
}

// Declarer is a FeedSpec that delivers the same series in every shot. They are known even on a daemon that does not run the feed.
type Declarer interface {
	Declared() []Channel
}

// Channel is one series of a topic, with the scale that its counts have.
type Channel struct {
	Topic *topology.Topic
	block.Series
}

// Successor is a Feed that goes on where the feed of its name stopped at a reload. That may be of another type.
type Successor interface {
	Follow(stopped Feed)
}

// Itemized is a Feed that reads many named items, such as process variables, and knows how each is doing.
type Itemized interface {
	Items() []ItemStatus
}

// ItemStatus is how one item of a feed is doing.
type ItemStatus struct {
	Name      string `json:"name"`
	Connected bool   `json:"connected"`
	// Age is the seconds since its last update came, or nil before the first.
	Age      *float64 `json:"age_seconds"`
	Severity string   `json:"severity,omitempty"`
	Unit     string   `json:"unit,omitempty"`
	Problem  string   `json:"problem,omitempty"`
	// Missed is the latest stretch of time whose values could not be recovered, as its start and its end with a slash between them.
	Missed string `json:"missed,omitempty"`
}

// TLSFiles names the certificates of a feed. They are read whenever the feed is opened.
type TLSFiles interface {
	Load() (*tls.Config, error)
}
