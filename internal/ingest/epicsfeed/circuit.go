package epicsfeed

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/ingestd/ingestd/internal/wire/ca"
)

const (
	answerTime = 5 * time.Second
	// userName is what an IOC's access rules know this client by.
	userName = "ingestd"
)

// protocol is what differs between Channel Access and PVAccess.
type protocol interface {
	// searching returns a datagram that asks for some PVs, by their ids.
	searching(names map[uint32]string, replyPort uint16, unicast bool) []byte
	// answers visits the PVs that a datagram from some host says where to find.
	answers(datagram []byte, from netip.Addr, visit func(id uint32, server netip.AddrPort))
	speak(*circuit) dialect
}

// dialect is a protocol's part of one circuit.
type dialect interface {
	// open asks for a channel, and is called with the feed's mu held.
	open(id uint32, name string)
	echo()
	// read handles what the server sends, until the connection fails.
	read(ctx context.Context, source *bufio.Reader) error
}

// circuit is the connection to one server, which all its PVs share.
type circuit struct {
	feed *Feed
	conn net.Conn
	room room

	// Requests wait here, since a server does not read while its own writing is held up. A PV has a few at most.
	mu     sync.Mutex
	outbox []byte
	posted chan struct{}

	dialect
}

// circuitTo is called with the feed's mu held.
func (f *Feed) circuitTo(ctx context.Context, address string) *circuit {
	if c := f.circuits[address]; c != nil {
		return c
	}
	c := &circuit{feed: f, posted: make(chan struct{}, 1)}
	c.dialect = f.protocol.speak(c)
	f.circuits[address] = c
	f.running.Go(func() {
		if err := c.run(ctx, address); ctx.Err() == nil && c.conn != nil {
			slog.Warn("connection ended", "feed", f.name, "peer", address, "error", err)
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.circuits, address)
		for _, each := range f.channels {
			if each.circuit == c {
				each.disconnect()
			}
		}
	})
	return c
}

func (c *channel) disconnect() {
	if tellsOfShots(&c.Item) {
		c.circuit.feed.shots.Lose(c.Name)
	}
	if c.status.Connected {
		c.lost, c.searchAt, c.searchInterval = time.Now(), time.Now().Add(firstSearch), 0
	}
	c.circuit, c.status.Connected, c.status.Problem = nil, false, ""
}

func (c *circuit) post(requests []byte) {
	c.mu.Lock()
	c.outbox = append(c.outbox, requests...)
	c.mu.Unlock()
	select {
	case c.posted <- struct{}{}:
	default:
	}
}

// offer sends searches unless many wait already. They will be repeated.
func (c *circuit) offer(searches []byte) {
	c.mu.Lock()
	if len(c.outbox) < mostSearches*searchSize {
		c.outbox = append(c.outbox, searches...)
	}
	c.mu.Unlock()
	c.post(nil)
}

func (c *circuit) run(ctx context.Context, address string) (err error) {
	if c.conn, err = (&net.Dialer{Timeout: answerTime}).DialContext(ctx, "tcp", address); err != nil {
		return err
	}
	open := c.feed.intake.Metrics.FeedConnections.WithLabelValues(c.feed.name)
	open.Inc()
	defer open.Dec()
	connected, hangUp := context.WithCancel(ctx)
	defer hangUp()
	context.AfterFunc(connected, func() { c.conn.Close() })
	c.feed.running.Go(func() { c.write(connected) })
	return c.read(ctx, bufio.NewReaderSize(c, 64<<10))
}

func (c *circuit) write(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.posted:
		}
		c.mu.Lock()
		requests := c.outbox
		c.outbox = nil
		c.mu.Unlock()
		if _, err := c.conn.Write(requests); err != nil {
			return // the reading fails too
		}
	}
}

// Read asks a silent server whether it is there, before it gives up.
func (c *circuit) Read(into []byte) (n int, err error) {
	for _, patience := range []time.Duration{c.feed.Silence, answerTime} {
		_ = c.conn.SetReadDeadline(time.Now().Add(patience)) // if it is closed, the read says so
		if n, err = c.conn.Read(into); !errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		c.echo()
	}
	c.feed.intake.Metrics.FeedBytes.WithLabelValues(c.feed.name).Add(float64(n))
	return n, err
}

// change applies news to a channel, if the id is that of one of this circuit's.
func (c *circuit) change(id uint32, apply func(*channel)) {
	c.feed.mu.Lock()
	defer c.feed.mu.Unlock()
	if int(id) < len(c.feed.channels) && c.feed.channels[id].circuit == c {
		apply(c.feed.channels[id])
	}
}

func (c *circuit) complain(id uint32, format string, args ...any) {
	c.change(id, func(failed *channel) { failed.status.Problem = fmt.Sprintf(format, args...) })
}

func (c *circuit) heard(id uint32, from *monitor, severity ca.Severity, at time.Time) {
	c.change(id, func(heard *channel) {
		heard.heard, heard.status.Severity, heard.status.Unit, heard.status.Problem = at, severity.String(), from.unit, from.problems()
	})
}
