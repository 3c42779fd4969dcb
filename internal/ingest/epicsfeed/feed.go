// Package epicsfeed monitors EPICS process variables over Channel Access.
package epicsfeed

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/ingestd/ingestd/internal/base/health"
	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
)

// Options says which PVs to monitor, and where to look for them.
type Options struct {
	Network
	PVs []PV
}

// PV says where the updates of one go.
type PV struct {
	Name   string
	Topic  *topology.Topic
	Key    string
	Labels []string
	Field  *topology.Field
}

// Status is how one PV is doing.
type Status struct {
	Name      string `json:"name"`
	Connected bool   `json:"connected"`
	// Age is the seconds since its last update came, or nil before the first.
	Age      *float64 `json:"age_seconds"`
	Severity string   `json:"severity,omitempty"`
	Unit     string   `json:"unit,omitempty"`
	Problem  string   `json:"problem,omitempty"`
}

// channel is a PV and its connection. Its place in the feed is its id in the protocol.
type channel struct {
	PV
	// These are under the feed's mu.
	circuit        *circuit
	status         Status
	heard, lost    time.Time
	searchAt       time.Time
	searchInterval time.Duration
}

// Feed is the monitors of some PVs.
type Feed struct {
	Network
	name   string
	intake *ingest.Intake
	health *health.Board

	mu       sync.Mutex
	channels []*channel
	circuits map[string]*circuit
	running  sync.WaitGroup

	// storing is held while the spool has no room, so it is apart from what status needs.
	storing sync.Mutex
	batch   *ingest.Batch
	latest  *ingest.Latest
}

// New returns a feed for PVs that are valid.
func New(name string, options Options, intake *ingest.Intake, board *health.Board) *Feed {
	f := &Feed{Network: options.Network, name: name, intake: intake, health: board, circuits: map[string]*circuit{}}
	f.batch = intake.NewBatch(record.Origin{Feed: name, Format: record.JSONFormat})
	for _, pv := range options.PVs {
		f.channels = append(f.channels, &channel{PV: pv, status: Status{Name: pv.Name}, lost: time.Now()})
	}
	return f
}

// Run monitors the PVs until ctx ends.
func (f *Feed) Run(ctx context.Context) {
	const tick = 10 * time.Millisecond
	f.latest = f.batch.NewLatest()
	f.running.Go(func() { f.search(ctx) })
	f.running.Go(func() {
		for sleep.For(ctx, 250*time.Millisecond) {
			f.health.Report("feed "+f.name, f.problem())
		}
		f.health.Report("feed "+f.name, nil)
	})
	for sleep.For(ctx, tick) {
		f.storing.Lock()
		f.batch.Flush(ctx, time.Now())
		f.latest.Save(ctx)
		f.storing.Unlock()
	}
	f.running.Wait()
	f.storing.Lock()
	defer f.storing.Unlock()
	f.latest.Close(ctx)
}

// Flush has every update so far written to the spool.
func (f *Feed) Flush(ctx context.Context) error {
	flushed := make(chan struct{})
	go func() {
		f.storing.Lock()
		defer f.storing.Unlock()
		f.batch.Hasten(ctx)
		close(flushed)
	}()
	select {
	case <-flushed:
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// Statuses returns one for each PV.
func (f *Feed) Statuses() []Status {
	f.mu.Lock()
	defer f.mu.Unlock()
	statuses := make([]Status, len(f.channels))
	for i, c := range f.channels {
		if statuses[i] = c.status; !c.heard.IsZero() {
			statuses[i].Age = new(time.Since(c.heard).Seconds())
		}
	}
	return statuses
}

func (f *Feed) problem() error {
	const timeToConnect, mostNamed = 2 * time.Second, 5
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
	} else if more := len(troubles) - mostNamed; more > 0 {
		troubles = append(troubles[:mostNamed], fmt.Sprintf("and %d more", more))
	}
	return errors.New(strings.Join(troubles, "; ") + ": check the IOC, the name and the addresses searched")
}
