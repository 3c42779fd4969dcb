package provision

import (
	"cmp"
	"context"

	"github.com/ingestd/ingestd/internal/topology"
)

// CreateLeftover creates a missing topic that has records waiting for it. A declared topic is left to the next review. A
// former name gets the policy of its topic. Any other topic has no known policy, so it keeps its records for ever.
func (p *Provisioner) CreateLeftover(ctx context.Context, name string, partitions int) {
	declared := p.Topology()
	stored := declared.StoredAs(name)
	if stored != nil && stored == declared.Lookup(name) {
		p.Poke()
		return
	}
	topic := *cmp.Or(stored, topology.Audit.Defaults(name))
	topic.Derived, topic.Partitions = true, cmp.Or(partitions, topic.Partitions)
	if overview, err := p.Cluster.Overview(ctx, name); err == nil { // the publisher reports a failure, and asks again
		p.create(ctx, []*topology.Topic{&topic}, overview)
	}
}
