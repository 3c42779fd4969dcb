package epicsfeed

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"math"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/ingestd/ingestd/internal/wire/ca"
)

var greeting = ca.Message{Command: ca.Version, Count: ca.MinorVersion}

// channelAccess is the older of the two protocols.
type channelAccess struct{}

func (channelAccess) searching(names map[uint32]string, _ uint16, _ bool) []byte {
	datagram := greeting.Append(nil)
	for id, name := range names {
		datagram = ca.Searching(name, id).Append(datagram)
	}
	return datagram
}

func (channelAccess) answers(datagram []byte, from netip.Addr, visit func(uint32, netip.AddrPort)) {
	var m ca.Message
	for messages := bytes.NewReader(datagram); m.Read(messages) == nil; {
		if m.Command == ca.Search {
			visit(m.Second, serverOf(&m, from))
		}
	}
}

func serverOf(answer *ca.Message, from netip.Addr) netip.AddrPort {
	if answer.First != math.MaxUint32 && answer.First != 0 { // a name server answers for another
		from = netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, answer.First)))
	}
	return netip.AddrPortFrom(from, answer.Type)
}

type caCircuit struct {
	*circuit
	minorVersion uint32
	monitors     map[uint32]*monitor // by the channel's id
	// asking counts the monitors that wait for their unit.
	asking int
}

func (channelAccess) speak(on *circuit) dialect {
	c := &caCircuit{circuit: on, monitors: map[uint32]*monitor{}}
	host, _ := os.Hostname() // without it, an IOC's access rules may refuse
	c.send(greeting)
	c.send(ca.Message{Command: ca.ClientName, Payload: ca.Text(userName)})
	c.send(ca.Message{Command: ca.HostName, Payload: ca.Text(host)})
	return c
}

func (c *caCircuit) send(request ca.Message) { c.post(request.Append(nil)) }

func (c *caCircuit) open(id uint32, name string) {
	c.send(ca.Message{Command: ca.CreateChannel, First: id, Second: ca.MinorVersion, Payload: ca.Text(name)})
}

func (c *caCircuit) echo() { c.send(ca.Message{Command: ca.Echo}) }

func (c *caCircuit) read(ctx context.Context, source *bufio.Reader) error {
	defer func() {
		for _, monitor := range c.monitors {
			c.endQuery(ctx, monitor)
		}
	}()
	var m ca.Message
	for {
		if err := m.Read(source); errors.Is(err, ca.ErrTooLarge) {
			c.feed.intake.Lose(c.feed.name, "too_large", 1)
		} else if err != nil {
			return err
		} else if !c.handleUnit(ctx, &m) {
			c.handle(ctx, &m)
		}
	}
}

func (c *caCircuit) handle(ctx context.Context, m *ca.Message) {
	switch m.Command {
	case ca.Version:
		c.minorVersion = m.Count
	case ca.Search:
		c.feed.found(ctx, m.Second, serverOf(m, c.conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()))
	case ca.CreateChannel:
		c.change(m.First, func(created *channel) { c.subscribe(created, m) })
	case ca.CreateFailed, ca.ServerDisconnect:
		c.endQuery(ctx, c.monitors[m.First])
		c.change(m.First, (*channel).disconnect)
		delete(c.monitors, m.First)
	case ca.Error:
		c.complain(m.First, "got the error %.200q", m.Complaint())
	case ca.EventAdd:
		if monitor := c.monitors[m.Second/2]; monitor != nil {
			c.update(ctx, monitor, m)
		}
	}
}

// subscribe asks for the properties first, so that the first value has its unit. Their subscription's id is odd.
func (c *caCircuit) subscribe(to *channel, created *ca.Message) {
	id, native, count := created.First, ca.Type(created.Type), created.Count
	if to.status.Connected {
		return
	}
	c.monitors[id], to.status.Connected = c.newMonitor(&to.Item), true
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
	changes := uint16(ca.OnLog | ca.OnAlarm)
	if c.feed.monitorDeadband {
		changes = ca.OnValue | ca.OnAlarm
	}
	if tellsOfShots(&to.Item) { // an alarm is no trigger
		changes = ca.OnValue
	}
	c.send(ca.Subscribing(created.Second, 2*id, native+ca.WithTime, count, changes))
}

func (c *caCircuit) update(ctx context.Context, to *monitor, m *ca.Message) {
	switch {
	case m.First != ca.Normal:
		c.complain(m.Second/2, "cannot be read (CA status %d), perhaps for its access rules", m.First)
	case ca.Type(m.Type) == ca.EnumNames:
		to.names = m.Names()
	case ca.Type(m.Type) == ca.Units:
		c.takeUnit(m.Second/2, to, m)
	case c.hold(ctx, to, m):
	default:
		now := time.Now()
		severity := c.feed.store(ctx, to, m, now)
		c.heard(m.Second/2, to, severity, now)
	}
}
