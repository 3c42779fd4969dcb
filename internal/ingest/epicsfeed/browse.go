package epicsfeed

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ingestd/ingestd/internal/base/health"
	"github.com/ingestd/ingestd/internal/base/metrics"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/item"
	"github.com/ingestd/ingestd/internal/topology"
)

// Description is what a PV holds, as the field that would take it. Problem is set if no field would.
type Description struct {
	Name string
	topology.Field
	Problem string
}

// Browse asks one address, which may have a port, for the present values of some PVs. It stores nothing.
func Browse(ctx context.Context, address string, pvAccess bool, names []string) ([]Description, error) {
	const patience = 3 * time.Second
	network, err := FromEnvironment(pvAccess)
	if err != nil {
		return nil, err
	}
	network.Addresses, network.NameServers, network.Broadcast = []string{address}, nil, false
	if _, err := network.destinations(ctx); err != nil {
		return nil, err
	}
	f := newFeed(&Spec{Network: network, PVAccess: pvAccess}, ingest.FeedContext{Intake: &ingest.Intake{Metrics: metrics.New()}, Health: new(health.Board)})
	f.largestArrays = topology.MaxSampleBytes
	// A field of text takes an enum by its name, and leaves numbers as they are.
	anything := &topology.Topic{Schema: topology.Schema{Fields: []topology.Field{{Name: topology.ValueColumn, Type: topology.String}}}}
	found := make([]Description, len(names))
	for i, name := range names {
		found[i].Name = name
		f.add(item.Item{Name: name, Topic: anything, Field: &anything.Fields[0]})
	}
	ctx, done := context.WithTimeout(ctx, patience)
	defer done()
	var mu sync.Mutex
	f.describe = func(news Description) {
		mu.Lock()
		defer mu.Unlock()
		for i := range found {
			if found[i].Name == news.Name {
				found[i] = news
			}
		}
		if !slices.ContainsFunc(found, func(each Description) bool { return each.Type == 0 && each.Problem == "" }) {
			done()
		}
	}
	f.search(ctx)
	f.running.Wait()
	for i := range found {
		if found[i].Type == 0 && found[i].Problem == "" {
			found[i].Problem = "no value has come from " + address
		}
	}
	return found, nil
}

// descriptionOf returns that of a PV with a reading. A camera's frame has its own shape.
func descriptionOf(from *monitor, reading *item.Reading) Description {
	if reading.Refusal != nil {
		return Description{Name: from.Name, Problem: reading.Refusal.Detail}
	}
	field := reading.Cells[0].Field
	if field.Unit = reading.Unit; len(from.imageShape) > 1 {
		field.Shape = slices.Clone(from.imageShape)
	}
	return Description{Name: from.Name, Field: field}
}
