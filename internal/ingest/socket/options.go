package socket

import (
	"context"
	"net"
	"net/netip"
	"time"

	"github.com/ingestd/ingestd/internal/ingest"
)

// Options is the network settings of a feed. A spec that embeds it is an ingest.Listener.
type Options struct {
	// Either ListenOn or DialTo is set.
	ListenOn, DialTo string
	UDP              bool
	Allow            []netip.Prefix
	// TLS may be nil.
	TLS ingest.TLSFiles
	// MayPause is that of the Port, over UDP.
	MayPause time.Duration
	// StreamBytes is the memory that the stream of each connection takes without asking the budget.
	StreamBytes int64
}

// Buffers implements ingest.Buffered. One inbox is filled while another is read.
func (o *Options) Buffers(rules *ingest.Rules) int64 {
	if !o.UDP {
		return 0
	}
	return int64(rules.BufferSize(leastInbox, inboxBytes))*5/2 + 2*slotCount*largestDatagram
}

// Port implements ingest.Listener.
func (o *Options) Port() ingest.Port { return ingest.Port{Address: o.ListenOn, UDP: o.UDP} }

// Listen implements ingest.Listener.
func (o *Options) Listen(ctx context.Context) (ingest.Socket, error) {
	if !o.UDP {
		return new(net.ListenConfig).Listen(ctx, "tcp", o.ListenOn)
	}
	socket, err := ListenUDP(ctx, o.ListenOn)
	if err != nil {
		return nil, err
	}
	return socket, nil
}

// NewFeed returns the feed for these settings, which reads each connection with a new stream, or datagrams with a receiver.
func (o *Options) NewFeed(c ingest.FeedContext, newStream func() Stream, newReceiver func() Receiver) (_ ingest.Feed, err error) {
	guard := Guard{Sources: o.Allow}
	if o.TLS != nil {
		if guard.TLS, err = o.TLS.Load(); err != nil {
			return nil, err
		}
	}
	if o.UDP {
		return udpFeed{&Port{Name: c.Name, Intake: c.Intake, Guard: guard, NewReceiver: newReceiver, MayPause: o.MayPause}, c.Socket.(*UDP)}, nil
	}
	connections := &Feed{Name: c.Name, Intake: c.Intake, Health: c.Health, Guard: guard, NewStream: newStream, StreamBytes: o.StreamBytes}
	if o.ListenOn == "" {
		return diallingFeed{connections, o.DialTo}, nil
	}
	return listeningFeed{connections, c.Socket.(*net.TCPListener)}, nil
}

type udpFeed struct {
	*Port
	socket *UDP
}

func (f udpFeed) Run(ctx context.Context) { f.Serve(ctx, f.socket) }
func (f udpFeed) Address() string         { return f.socket.Addr().String() }

type diallingFeed struct {
	*Feed
	address string
}

func (f diallingFeed) Run(ctx context.Context) { f.Dial(ctx, f.address) }
func (f diallingFeed) Address() string         { return f.address }

type listeningFeed struct {
	*Feed
	listener *net.TCPListener
}

func (f listeningFeed) Run(ctx context.Context) { f.Listen(ctx, f.listener) }
func (f listeningFeed) Address() string         { return f.listener.Addr().String() }
