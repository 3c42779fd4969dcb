// Package epicsfeed monitors EPICS process variables over Channel Access or PVAccess.
package epicsfeed

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/ingestd/ingestd/internal/base/health"
	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/item"
	"github.com/ingestd/ingestd/internal/ingest/timing"
)

// Spec says which PVs to monitor, and where to look for them.
type Spec struct {
	Network
	// PVAccess is set for that protocol, and not for Channel Access.
	PVAccess bool
	PVs      []item.Item
	// MonitorDeadband asks for the changes that a display gets, and not for those that an archive does.
	MonitorDeadband bool
	// Shots, if set, names the PVs of a timing system.
	Shots *timing.Spec
}

// channel is a PV and its connection. Its place in the feed is its id in the protocol.
type channel struct {
	item.Item
	// These are under the feed's mu.
	circuit        *circuit
	status         ingest.ItemStatus
	heard, lost    time.Time
	searchAt       time.Time
	searchInterval time.Duration
}

// Feed is the monitors of some PVs.
type Feed struct {
	Network
	name            string
	intake          *ingest.Intake
	health          *health.Board
	protocol        protocol
	monitorDeadband bool
	// largestArrays is the most bytes that one PV's value may have.
	largestArrays int

	mu       sync.Mutex
	channels []*channel
	circuits map[string]*circuit
	running  sync.WaitGroup

	writer *item.Writer
	shots  *timing.Follower
	// describe, if set, gets what each reading is, and none is stored.
	describe func(Description)
}

// Open implements ingest.FeedSpec, for PVs that are valid.
func (s *Spec) Open(c ingest.FeedContext) (ingest.Feed, error) {
	f := newFeed(s, c)
	f.writer, f.shots = item.NewWriter(c), timing.NewFollower(s.Shots, c)
	for _, pv := range s.PVs {
		f.add(pv)
		f.largestArrays = max(f.largestArrays, min(pv.Topic.LargestArrays(), c.Intake.Memory.LargestSample()))
	}
	for _, name := range s.Shots.Sources() {
		f.add(timingPV(name))
	}
	return f, nil
}

func newFeed(s *Spec, c ingest.FeedContext) *Feed {
	f := &Feed{Network: s.Network, name: c.Name, intake: c.Intake, health: c.Health, circuits: map[string]*circuit{}}
	if f.protocol, f.monitorDeadband = (channelAccess{}), s.MonitorDeadband; s.PVAccess {
		f.protocol = pvAccess{}
	}
	return f
}

func (f *Feed) add(pv item.Item) {
	f.channels = append(f.channels, &channel{Item: pv, status: ingest.ItemStatus{Name: pv.Name}, lost: time.Now()})
}

// Run monitors the PVs until ctx ends.
func (f *Feed) Run(ctx context.Context) {
	f.writer.Run(ctx, func() {
		f.running.Go(func() { f.search(ctx) })
		for sleep.For(ctx, 250*time.Millisecond) {
			f.health.Report("feed "+f.name, cmp.Or(f.problem(), f.shots.Problem(ctx)))
		}
		f.health.Report("feed "+f.name, nil)
		f.running.Wait()
	})
}

// Flush has every update so far written to the spool.
func (f *Feed) Flush(ctx context.Context) error { return f.writer.Flush(ctx) }

// Address lists the addresses that are searched.
func (f *Feed) Address() string { return strings.Join(f.Addresses, " ") }

// Items returns the status of each PV.
func (f *Feed) Items() []ingest.ItemStatus {
	f.mu.Lock()
	defer f.mu.Unlock()
	statuses := make([]ingest.ItemStatus, len(f.channels))
	for i, c := range f.channels {
		statuses[i] = c.status
		if !c.heard.IsZero() {
			statuses[i].Age = new(time.Since(c.heard).Seconds())
		}
	}
	return statuses
}

func (f *Feed) problem() error {
	const timeToConnect = 2 * time.Second
	f.mu.Lock()
	defer f.mu.Unlock()
	var troubles []string
	for _, c := range f.channels {
		if c.status.Problem != "" {
			troubles = append(troubles, c.Name+" "+c.status.Problem)
		} else if !c.status.Connected && time.Since(c.lost) > timeToConnect {
			troubles = append(troubles, c.Name+" is disconnected")
		}
	}
	if len(troubles) == 0 {
		return nil
	}
	return fmt.Errorf("%w: check the IOC, the name and the addresses searched", item.Summary(troubles))
}
