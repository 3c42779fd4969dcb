package daemon

import (
	"encoding/json"

	"github.com/ingestd/ingestd/internal/api"
	"github.com/ingestd/ingestd/internal/archive/coldindex"
)

// Expected returns the digitizers, and the other feeds that have an expect: those of this config, run or not, and of other daemons.
func (d *Daemon) Expected() []api.Expected {
	expected := d.expectedHere()
	for _, p := range d.network.Peers() {
		var theirs []api.Expected
		_ = json.Unmarshal(p.Expected, &theirs) // another version's may not fit
		expected = append(expected, theirs...)
	}
	return expected
}

func (d *Daemon) expectedHere() (expected []api.Expected) {
	for _, f := range *d.declared.Load() {
		e := api.Expected{Feed: f.Name, Machines: f.Frames.Machines(), Channels: map[string][]coldindex.SeriesName{}}
		for _, channel := range f.Frames.Channels {
			e.Channels[channel.Topic.Name] = append(e.Channels[channel.Topic.Name], coldindex.NameOf(&channel.Topic.Schema, &channel.Series))
		}
		if f.Expect != "" || len(e.Machines) > 0 {
			expected = append(expected, e)
		}
	}
	return expected
}
