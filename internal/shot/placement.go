package shot

import (
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

// Apply gives a series of a burst the shot that it is placed in, and returns how far its samples have to move in time.
// On a topic whose key is the shot, a burst of no shot gets a key of its own.
func (p *Placement) Apply(schema *topology.Schema, series *block.Series) (shift int64) {
	series.Shot = p.Shot
	if schema.ShotKeyed() {
		series.Key = p.Shot
		if p.Shot == "" {
			series.Key = UnplacedKey(series.Burst)
		}
	}
	return p.Trigger - series.Trigger
}

// UnplacedKey is the key that a burst of no shot has on a topic whose key is the shot.
func UnplacedKey(burst *block.Burst) string { return "burst-" + block.FormatTime(burst.Arrival) }
