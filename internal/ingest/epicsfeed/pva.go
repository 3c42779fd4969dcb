package epicsfeed

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/base/sleep"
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

type pvaCircuit struct {
	*circuit
	types pva.Types
	// shared has a record for each of the first types of scalars that the server described.
	shared []*pva.Record
	// monitors is indexed by the id of their request, and has nil for a channel that is gone.
	monitors []*pvaMonitor
	// requests has that id by the channel's. It never passes to another channel, which a late update could then reach.
	requests map[uint32]uint32

	// early has the requests that wait until the server has validated the connection.
	opening   sync.Mutex
	early     []byte
	validated bool
}

func (pvAccess) speak(on *circuit) dialect {
	return &pvaCircuit{circuit: on, types: pva.Types{}, requests: map[uint32]uint32{}}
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

func (c *pvaCircuit) read(ctx context.Context, source *bufio.Reader) error {
	reading, stop := context.WithCancel(ctx)
	defer stop()
	c.feed.running.Go(func() {
		for sleep.For(reading, echoEvery) {
			c.echo()
		}
	})
	m, hold := pva.Message{Arrays: c.feed.largestArrays}, c.feed.intake.Memory.Lasting(memory.Feeds)
	defer hold.Release()
	for held, prefetched := 0, 0; ; prefetched-- {
		if prefetched <= 0 {
			prefetched = c.prefetch(source)
		}
		err := m.Read(source)
		if cap(m.Payload) != held {
			held = cap(m.Payload)
			hold.Resize(int64(held + min(held, pva.MaxPayload))) // and about as much for the values
		}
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
		if to := c.monitorOf(d.Uint32()); to != nil {
			c.takeMonitor(ctx, to, d)
		}
	}
	return nil
}
