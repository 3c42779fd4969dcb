package epicsfeed

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ingestd/ingestd/internal/wire/ca"
	"github.com/ingestd/ingestd/internal/wire/sheet"
)

// The protocol cuts a unit to seven characters, so mbar*l/s and mbar*l/min look alike. The whole of one that may be cut is
// read from its record's field EGU, and the PV's updates wait for that.

const (
	// unitChannel, added to a channel's id, is the id of its EGU.
	unitChannel = 1 << 30
	// A server that does not answer holds back this much, for this long, and the updates then have the unit as it came.
	longestHeld             = time.Second
	mostHeld, mostHeldBytes = 256, 1 << 20
)

// unitQuery is an EGU that has been asked for.
type unitQuery struct {
	cut       []byte
	asked     time.Time
	serverID  uint32
	held      []ca.Message
	heldBytes int
}

func (c *caCircuit) takeUnit(id uint32, to *monitor, m *ca.Message) {
	to.setUnit(ca.Terminated(m.Unit()))
	if len(m.Unit()) < ca.LongestUnit {
		return
	} else if to.query == nil {
		record, _, _ := strings.Cut(to.Name, ".")
		to.query, c.asking = &unitQuery{asked: time.Now()}, c.asking+1
		time.AfterFunc(longestHeld, c.echo) // whose answer wakes the reading
		c.send(ca.Message{Command: ca.CreateChannel, First: unitChannel + id, Second: ca.MinorVersion, Payload: ca.Text(record + ".EGU")})
	}
	if to.query.cut = slices.Clone(m.Unit()); !sheet.SameUnit(to.unit, to.Field.Unit) {
		to.problem = fmt.Sprintf("has the unit %q, which may be cut, and its EGU cannot be read: if that is whole, declare it as the field's", to.unit)
	}
}

// hold keeps an update until its unit is known, and reports whether it did.
func (c *caCircuit) hold(ctx context.Context, to *monitor, m *ca.Message) bool {
	q := to.query
	if q == nil {
		return false
	} else if q.heldBytes += len(m.Payload); len(q.held) == mostHeld || len(q.held) > 0 && q.heldBytes > mostHeldBytes {
		c.endQuery(ctx, to)
		return false
	}
	copied := *m
	copied.Payload = slices.Clone(m.Payload)
	q.held = append(q.held, copied)
	return true
}

// handleUnit takes a message that is about an EGU, and reports whether it was.
func (c *caCircuit) handleUnit(ctx context.Context, m *ca.Message) bool {
	id := m.First
	if m.Command == ca.Echo {
		c.endOverdueQueries(ctx)
		return true
	} else if m.Command == ca.ReadNotify {
		id = m.Second
	} else if m.Command != ca.CreateChannel && m.Command != ca.CreateFailed && m.Command != ca.Error {
		return false
	}
	to := c.monitors[id-unitChannel]
	switch {
	case id < unitChannel || to == nil || to.query == nil:
		return id >= unitChannel
	case m.Command == ca.CreateChannel:
		to.query.serverID = m.Second
		c.send(ca.Message{Command: ca.ReadNotify, Type: uint16(ca.String), Count: 1, First: m.Second, Second: id})
		return true
	case m.Command == ca.ReadNotify:
		if m.First == ca.Normal && bytes.HasPrefix(m.Payload, to.query.cut) {
			to.setUnit(ca.Terminated(m.Payload))
		} else if m.First == ca.Normal { // a field other than VAL may have its own unit
			to.setUnit(to.unit)
		}
		c.send(ca.Message{Command: ca.ClearChannel, First: to.query.serverID, Second: id})
	}
	c.endQuery(ctx, to)
	return true
}

func (c *caCircuit) endOverdueQueries(ctx context.Context) {
	if c.asking == 0 {
		return
	}
	for _, each := range c.monitors {
		if each.query != nil && time.Since(each.query.asked) >= longestHeld {
			c.endQuery(ctx, each)
		}
	}
}

// endQuery stores the updates that have waited.
func (c *caCircuit) endQuery(ctx context.Context, to *monitor) {
	if to == nil || to.query == nil {
		return
	}
	held := to.query.held
	to.query, c.asking = nil, c.asking-1
	for i := range held {
		c.update(ctx, to, &held[i])
	}
}
