package epicsfeed

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"github.com/ingestd/ingestd/internal/wire/ca"
)

const answerTime = 5 * time.Second

// circuit is the connection to one server, which all its PVs share.
type circuit struct {
	feed *Feed
	conn net.Conn

	// Requests wait here, since a server does not read while its own writing is held up. A PV has a few at most.
	mu     sync.Mutex
	outbox []byte
	posted chan struct{}

	// asking counts the monitors that wait for their unit.
	asking       int
	minorVersion uint32
	monitors     map[uint32]*monitor // by the channel's id
}

// circuitTo is called with the feed's mu held.
func (f *Feed) circuitTo(ctx context.Context, address string) *circuit {
	if c := f.circuits[address]; c != nil {
		return c
	}
	c := &circuit{feed: f, posted: make(chan struct{}, 1), monitors: map[uint32]*monitor{}}
	host, _ := os.Hostname() // without it, an IOC's access rules may refuse
	c.send(greeting, ca.Message{Command: ca.ClientName, Payload: ca.Text("ingestd")}, ca.Message{Command: ca.HostName, Payload: ca.Text(host)})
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

func (c *circuit) send(requests ...ca.Message) {
	c.mu.Lock()
	for _, request := range requests {
		c.outbox = request.Append(c.outbox)
	}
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
	c.send()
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
	defer func() {
		for _, monitor := range c.monitors {
			c.endQuery(ctx, monitor)
		}
	}()
	var m ca.Message
	for source := bufio.NewReaderSize(c, 64<<10); ; {
		if err := m.Read(source); errors.Is(err, ca.ErrTooLarge) {
			c.feed.intake.Lose(c.feed.name, "too_large", 1)
		} else if err != nil {
			return err
		} else if !c.handleUnit(ctx, &m) {
			c.handle(ctx, &m)
		}
	}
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
		c.send(ca.Message{Command: ca.Echo})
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

func (c *circuit) handle(ctx context.Context, m *ca.Message) {
	switch m.Command {
	case ca.Version:
		c.minorVersion = m.Count
	case ca.Search:
		c.feed.found(ctx, m, c.conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap())
	case ca.CreateChannel:
		c.change(m.First, func(created *channel) { c.subscribe(created, m) })
	case ca.CreateFailed, ca.ServerDisconnect:
		c.endQuery(ctx, c.monitors[m.First])
		c.change(m.First, (*channel).disconnect)
		delete(c.monitors, m.First)
	case ca.Error:
		c.change(m.First, func(failed *channel) { failed.status.Problem = fmt.Sprintf("got the error %.200q", m.Complaint()) })
	case ca.EventAdd:
		if monitor := c.monitors[m.Second/2]; monitor != nil {
			c.update(ctx, monitor, m)
		}
	}
}

// subscribe asks for the properties first, so that the first value has its unit. Their subscription's id is odd.
func (c *circuit) subscribe(to *channel, created *ca.Message) {
	id, native, count := created.First, ca.Type(created.Type), created.Count
	if to.status.Connected {
		return
	}
	c.monitors[id], to.status.Connected = newMonitor(&to.Item), true
	if native == ca.Enum {
		c.send(ca.Subscribing(created.Second, 2*id+1, ca.EnumNames, 1, ca.OnProperty))
	} else if native != ca.String && !tellsOfShots(&to.Item) {
		c.send(ca.Subscribing(created.Second, 2*id+1, ca.Units, 1, ca.OnProperty))
	}
	if c.minorVersion >= ca.MinorVersion {
		count = 0 // as many as are in use
	}
	if native == ca.Char && to.Field.Type.Numeric() { // a signed character would come as an unsigned one
		native = ca.Short
	}
	changes := c.feed.changes | ca.OnAlarm
	if tellsOfShots(&to.Item) { // an alarm is no trigger
		changes = ca.OnValue
	}
	c.send(ca.Subscribing(created.Second, 2*id, native+ca.WithTime, count, changes))
}

func (c *circuit) update(ctx context.Context, to *monitor, m *ca.Message) {
	switch {
	case m.First != ca.Normal:
		c.change(m.Second/2, func(failed *channel) {
			failed.status.Problem = fmt.Sprintf("cannot be read (CA status %d), perhaps for its access rules", m.First)
		})
	case ca.Type(m.Type) == ca.EnumNames:
		to.names = m.Names()
	case ca.Type(m.Type) == ca.Units:
		c.takeUnit(m.Second/2, to, m)
	case c.hold(ctx, to, m):
	default:
		now := time.Now()
		severity := c.feed.store(ctx, to, m, now)
		c.change(m.Second/2, func(heard *channel) {
			heard.heard, heard.status.Severity, heard.status.Unit, heard.status.Problem = now, severity.String(), to.unit, to.problem
		})
	}
}
