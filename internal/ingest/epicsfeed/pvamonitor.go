package epicsfeed

import (
	"bufio"
	"context"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/item"
	"github.com/ingestd/ingestd/internal/wire/pva"
)

// pvaMonitor is one subscription to a PV over PVAccess.
type pvaMonitor struct {
	// value is nil until the server has described it. If it is shared with other PVs, scalar has this one's part of it.
	value  *pva.Record
	shared bool
	scalar pva.Scalar
	// stale is set once an update was skipped, or was too large to keep. Later ones have only what changed since, so they count from the next whole value on.
	stale bool

	channelID, serverID uint32
	monitor
}

// monitorOf returns nil for a request that has none.
func (c *pvaCircuit) monitorOf(request uint32) *pvaMonitor {
	if request >= uint32(len(c.monitors)) {
		return nil
	}
	return c.monitors[request]
}

// prefetch readies the monitors of the next updates that have been received, and returns how many those are.
func (c *pvaCircuit) prefetch(source *bufio.Reader) int {
	const atOnce = 64
	received, _ := source.Peek(source.Buffered()) // which cannot fail
	requests, sources := pva.Upcoming(make([]uint32, 0, atOnce), received), make([]*item.Source, 0, atOnce)
	for _, request := range requests {
		if to := c.monitorOf(request); to != nil && to.shared && !to.first && !tellsOfShots(to.Item) {
			sources = append(sources, &to.Source)
		}
	}
	if len(sources) > 1 && c.feed.describe == nil {
		c.feed.writer.Prefetch(sources)
	}
	return len(requests)
}

func (c *pvaCircuit) subscribe(to *channel, id, serverID uint32) {
	// The server keeps a copy of each update that it queues.
	const queuedScalars, queuedArrays = 100, 8
	queue := queuedScalars
	if len(to.Field.Shape) > 0 {
		queue = queuedArrays
	}
	request, known := c.requests[id]
	if !known {
		request = uint32(len(c.monitors))
		c.requests[id], c.monitors = request, append(c.monitors, nil)
	}
	c.monitors[request], to.status.Connected = &pvaMonitor{monitor: *c.newMonitor(&to.Item), channelID: id, serverID: serverID}, true
	c.send(pva.Monitoring(serverID, request, queue, !c.feed.monitorDeadband && !tellsOfShots(&to.Item)))
}

func (c *pvaCircuit) drop(id uint32) {
	c.change(id, (*channel).disconnect)
	if request, known := c.requests[id]; known {
		c.monitors[request] = nil
	}
}

func (c *pvaCircuit) skip(request uint32, why error) {
	c.feed.intake.Lose(c.feed.name, "too_large", 1)
	if to := c.monitorOf(request); to != nil {
		c.complain(to.channelID, "has an update that cannot be taken: %v", why)
		to.stale = true
	}
}

// recordFor gives scalars of one type the same record, which then stays in the processor's cache.
func (c *pvaCircuit) recordFor(described *pva.Type) (record *pva.Record, shared bool) {
	const mostShared = 32
	if at := slices.IndexFunc(c.shared, func(each *pva.Record) bool { return described.Same(each.Type) }); at >= 0 {
		return c.shared[at], true
	}
	record = pva.NewRecord(described)
	if shared = record.IsScalar() && len(c.shared) < mostShared; shared {
		c.shared = append(c.shared, record)
	}
	return record, shared
}

func (c *pvaCircuit) takeMonitor(ctx context.Context, to *pvaMonitor, d *pva.Decoder) {
	switch step := d.Byte(); {
	case step&pva.Init != 0:
		if err := d.Refusal(); err != nil {
			c.complain(to.channelID, "cannot be monitored, perhaps for its access rules: %v", err)
		} else if described := d.Type(); described != nil {
			to.value, to.shared = c.recordFor(described)
			to.scalar = pva.Scalar{}
			c.send(pva.Starting(to.serverID, c.requests[to.channelID]))
		}
	case step&pva.Destroy != 0:
		c.drop(to.channelID)
	case to.value != nil:
		c.update(ctx, to, d)
	}
}

func (c *pvaCircuit) update(ctx context.Context, to *pvaMonitor, d *pva.Decoder) {
	value := to.value
	if overrun := d.Update(value); overrun && !to.first {
		c.feed.intake.Lose(c.feed.name, ingest.ServerOverflow, 1)
	}
	if to.shared {
		to.scalar.Complete(value)
	}
	if display := value.Display; display.Changed && display.Field("units").Changed && d.Err == nil && !tellsOfShots(to.Item) {
		to.setUnit(display.Field("units").Text()) // even if this update has no value to store
	}
	to.stale = to.stale && !value.Main.Changed
	if now := time.Now(); d.Err == nil && !to.stale {
		c.heard(to.channelID, &to.monitor, c.feed.storeStructure(ctx, &to.monitor, value, now), now)
	}
	to.stale = to.stale || value.Main.Held().Lent
}
