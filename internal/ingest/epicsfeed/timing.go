package epicsfeed

import (
	"context"
	"time"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/ingest/item"
	"github.com/ingestd/ingestd/internal/ingest/timing"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/ca"
)

// timingPV returns a PV whose values are not stored, and so has no topic. It is read as text, so an enum gives its names.
func timingPV(name string) item.Item {
	return item.Item{Name: name, Field: &topology.Field{Type: topology.String}}
}

func tellsOfShots(pv *item.Item) bool { return pv.Topic == nil }

// tell passes an update to the follower of shots, unless the IOC says that it is not valid.
func (f *Feed) tell(ctx context.Context, from *monitor, value *block.Column, severity ca.Severity, at int64, now time.Time) {
	old := from.first
	if severity == ca.Invalid && at == 0 { // its record was never processed
		f.shots.Unset(from.Name)
	} else if severity == ca.Invalid {
		f.shots.Doubt(from.Name)
	}
	if from.first = false; severity == ca.Invalid || len(value.Shape) > 0 {
		return
	}
	text := block.AppendCellText(nil, value.Type, value.Cell(0))
	f.shots.Hear(ctx, timing.Update{From: from.Name, Text: string(text), At: at, Arrival: now.UnixNano(), Old: old})
}
