package config

import (
	"github.com/ingestd/ingestd/internal/ingest/timing"
	"github.com/ingestd/ingestd/internal/topology"
)

// unlessTiming returns a key as one that is required, unless the feed is there to hear of shots.
func unlessTiming(feed *node, key string) []string {
	if feed.child("shots") != nil {
		return nil
	}
	return []string{key}
}

// readTiming reads where a feed hears of shots, or returns nil if it has no such section. Validate checks the name of a source.
func (r *feedReader) readTiming(feed *node, validate func(string) error) *timing.Spec {
	n := feed.child("shots")
	if n == nil {
		return nil
	}
	spec := &timing.Spec{Moments: map[string]timing.Signal{}}
	readSignal := func(n *node, more settings, into *timing.Signal) {
		if more["from"], more["member"] = checked(&into.From, validate), text(&into.Member); n.kind == scalar {
			more["from"](n)
		} else {
			n.read(more, "from")
		}
	}
	known := settings{
		"machine": parsed(&spec.Topic, r.topology.Shots),
		"number":  func(n *node) { readSignal(n, settings{}, &spec.Number) },
	}
	for _, name := range []string{topology.ShotStart, topology.ShotTrigger, topology.ShotEnd} {
		known[name] = func(n *node) {
			var signal timing.Signal
			readSignal(n, settings{"is": each(&signal.Is, text)}, &signal)
			spec.Moments[name] = signal
		}
	}
	n.read(known, "machine", "number")
	return spec
}
