package epicsfeed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/wire/pva"
)

// A server hangs up on a client that has said nothing for half a minute.
const echoEvery = 15 * time.Second

// pvAccess is the protocol of EPICS 7, whose values are structures.
type pvAccess struct{}

func (pvAccess) searching(names map[uint32]string, replyPort uint16, unicast bool) []byte {
	return pva.Searching(names, replyPort, unicast)
}

func (pvAccess) answers(datagram []byte, from netip.Addr, visit func(uint32, netip.AddrPort)) {
	var m pva.Message
	for messages := bytes.NewReader(datagram); m.Read(messages) == nil && m.Command == pva.SearchResponse; {
		server, ids := m.Found()
		if server.Addr().IsUnspecified() {
			server = netip.AddrPortFrom(from, server.Port())
		}
		for _, id := range ids {
			visit(id, server)
		}
	}
}

// pvaCircuit gives each channel's monitor the channel's own id.
type pvaCircuit struct {
	*circuit
	types pva.Types
	// usual has a value of each of the first types that the server described.
	usual    []*pva.Record
	monitors map[uint32]*pvaMonitor

	// early has the requests that wait until the server has validated the connection.
	opening   sync.Mutex
	early     []byte
	validated bool
}

type pvaMonitor struct {
	monitor
	serverID uint32
	// value is nil until the server has described it.
	value *pva.Record
	// shared, if set, is a value that all PVs of its type decode into. The latest update that went there, and not into value, is kept as passedBy.
	shared   *pva.Record
	passedBy []byte
	// usualRoom lets a short one lie beside the rest of the monitor, and so come into the cache with that.
	usualRoom [64]byte
	// stale is set once an update was skipped, or was too large to keep. Later ones have only what changed since, so they count from the next whole value on.
	stale bool
}

func (pvAccess) speak(on *circuit) dialect {
	return &pvaCircuit{circuit: on, types: pva.Types{}, monitors: map[uint32]*pvaMonitor{}}
}

func (c *pvaCircuit) send(request []byte) {
	c.opening.Lock()
	defer c.opening.Unlock()
	if c.validated {
		c.post(request)
	} else {
		c.early = append(c.early, request...)
	}
}

func (c *pvaCircuit) open(id uint32, name string) { c.send(pva.Creating(name, id)) }

func (c *pvaCircuit) echo() { c.send(pva.Echoing()) }

func (c *pvaCircuit) read(ctx context.Context, source io.Reader) error {
	reading, stop := context.WithCancel(ctx)
	defer stop()
	c.feed.running.Go(func() {
		for sleep.For(reading, echoEvery) {
			c.echo()
		}
	})
	m, hold := pva.Message{Arrays: c.feed.largestArrays}, c.feed.intake.Memory.Lasting(memory.Feeds)
	defer hold.Release()
	for {
		err := m.Read(source)
		hold.Resize(int64(cap(m.Payload) + min(cap(m.Payload), pva.MaxPayload))) // and about as much for the values
		if d := m.Decoder(c.types); errors.Is(err, pva.ErrTooLarge) {
			c.skip(d.Uint32(), err)
		} else if err != nil {
			return err
		} else if err := c.handle(ctx, &m, &d); err != nil {
			return err
		} else if d.Err != nil { // later messages may rest on this one, so only a new connection is sound
			return fmt.Errorf("a message of the command %d is malformed: %w", m.Command, d.Err)
		}
	}
}

func (c *pvaCircuit) handle(ctx context.Context, m *pva.Message, d *pva.Decoder) error {
	switch m.Command {
	case pva.Validation:
		host, _ := os.Hostname() // without it, an IOC's access rules may refuse
		c.post(m.Introducing(userName, host))
	case pva.Validated:
		if err := d.Refusal(); err != nil {
			return fmt.Errorf("it refused the connection: %w", err)
		}
		c.opening.Lock()
		defer c.opening.Unlock()
		c.post(c.early)
		c.early, c.validated = nil, true
	case pva.CreateChannel:
		id, serverID := d.Uint32(), d.Uint32()
		if d.Refusal() != nil {
			c.drop(id)
		} else if d.Err == nil {
			c.change(id, func(created *channel) { c.subscribe(created, id, serverID) })
		}
	case pva.DestroyChannel:
		d.Uint32()
		c.drop(d.Uint32())
	case pva.Monitor:
		if id := d.Uint32(); c.monitors[id] != nil {
			c.takeMonitor(ctx, id, d)
		}
	}
	return nil
}

func (c *pvaCircuit) skip(id uint32, why error) {
	c.feed.intake.Lose(c.feed.name, "too_large", 1)
	c.complain(id, "has an update that cannot be taken: %v", why)
	if to := c.monitors[id]; to != nil {
		to.stale = true
	}
}

func (c *pvaCircuit) drop(id uint32) {
	c.change(id, (*channel).disconnect)
	delete(c.monitors, id)
}

func (c *pvaCircuit) subscribe(to *channel, id, serverID uint32) {
	// The server keeps a copy of each update that it queues.
	const queuedScalars, queuedArrays = 100, 8
	queue := queuedScalars
	if len(to.Field.Shape) > 0 {
		queue = queuedArrays
	}
	c.monitors[id], to.status.Connected = &pvaMonitor{monitor: *c.newMonitor(&to.Item), serverID: serverID}, true
	c.send(pva.Monitoring(serverID, id, queue, !c.feed.monitorDeadband && !tellsOfShots(&to.Item)))
}

// sharedValue returns nil for a type that is no single number, or is one of too many.
func (c *pvaCircuit) sharedValue(own *pva.Record) *pva.Record {
	const mostShared = 32
	if value := own.Main; value.Plain == 0 || value.Array {
		return nil
	} else if at := slices.IndexFunc(c.usual, func(each *pva.Record) bool { return own.Same(each.Type) }); at >= 0 {
		return c.usual[at]
	} else if len(c.usual) == mostShared {
		return nil
	}
	c.usual = append(c.usual, pva.NewRecord(own.Type))
	return c.usual[len(c.usual)-1]
}

// decode returns what the PV holds after an update. Most updates have all that is stored of them, and so need not
// touch the PV's own value. With thousands of PVs, that one is not in the processor's cache, and the shared one is.
func (m *pvaMonitor) decode(d *pva.Decoder) (value *pva.Record, overrun bool) {
	if trial := *d; m.shared != nil && !m.first {
		if overrun = trial.Update(m.shared); trial.Err == nil && standsAlone(m.shared) {
			m.passedBy = append(m.passedBy[:0], d.Rest()...)
			return m.shared, overrun
		}
	}
	if len(m.passedBy) > 0 {
		d.Of(m.passedBy).Update(m.value)
		m.passedBy = m.passedBy[:0]
	}
	return m.value, d.Update(m.value)
}

func standsAlone(v *pva.Record) bool {
	return v.Main.Changed && v.Severity.Changed && v.Seconds.Changed && v.Nanoseconds.Changed && !v.Display.Changed
}

func (c *pvaCircuit) takeMonitor(ctx context.Context, id uint32, d *pva.Decoder) {
	to := c.monitors[id]
	switch step := d.Byte(); {
	case step&pva.Init != 0:
		if err := d.Refusal(); err != nil {
			c.complain(id, "cannot be monitored, perhaps for its access rules: %v", err)
		} else if described := d.Type(); described != nil {
			to.value, to.passedBy = pva.NewRecord(described), to.usualRoom[:0]
			to.shared = c.sharedValue(to.value)
			c.send(pva.Starting(to.serverID, id))
		}
	case step&pva.Destroy != 0:
		c.drop(id)
	case to.value != nil:
		value, overrun := to.decode(d)
		if overrun && !to.first {
			c.feed.intake.Lose(c.feed.name, ingest.ServerOverflow, 1)
		}
		to.stale = to.stale && !value.Main.Changed
		if now := time.Now(); d.Err == nil && !to.stale {
			c.heard(id, &to.monitor, c.feed.storeStructure(ctx, &to.monitor, value, now), now)
		}
		to.stale = to.stale || value.Main.Held().Lent
	}
}
