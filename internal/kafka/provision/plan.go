package provision

import (
	"context"
	"fmt"
	"slices"

	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/schemaregistry"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/topology/access"
)

// Kind is what a step of a plan does, as the sign that a diff shows.
type Kind string

// The kinds. A note changes nothing, and neither does a difference that is left unmended.
const (
	Add      Kind = "+"
	Alter    Kind = "~"
	Remove   Kind = "-"
	Refused  Kind = "!"
	Note     Kind = "#"
	Unmended Kind = "?"
)

// Step is one line of a plan.
type Step struct {
	Kind    Kind   `json:"kind"`
	Subject string `json:"subject"`
	Detail  string `json:"detail"`
	// Topic is set on a step that creates or changes a topic.
	Topic *topology.Topic `json:"-"`
	apply func(context.Context) error
}

// Plan is the steps that bring a cluster and a registry to a config.
type Plan []Step

// Count returns the number of steps of those kinds.
func (p Plan) Count(kinds ...Kind) (count int) {
	for _, step := range p {
		if slices.Contains(kinds, step.Kind) {
			count++
		}
	}
	return count
}

// Apply takes each step of a plan that has no refusals. After an error, a new plan shows what is left.
func (p Plan) Apply(ctx context.Context) error {
	for _, step := range p {
		if step.apply == nil {
			continue
		}
		if err := step.apply(ctx); err != nil {
			return fmt.Errorf("%s: %w", step.Subject, err)
		}
	}
	return nil
}

// Planner compares a config with a cluster and a schema registry.
type Planner struct {
	Cluster  *kafka.Cluster
	Topology *topology.Topology
	// Without principals or a registry, ACLs or schemas are left alone.
	Principals  *access.Table
	Registry    *schemaregistry.Registry
	Replication int
	// AllowExpiry lets a shorter retention drop records at once, other than a chain's.
	AllowExpiry bool
}

// Plan returns the steps that the config calls for, and changes nothing.
func (p *Planner) Plan(ctx context.Context) (Plan, error) {
	overview, err := p.Cluster.Overview(ctx, namesOf(p.Topology.Topics())...)
	if err != nil {
		return nil, err
	}
	plan, err := p.planTopics(ctx, overview)
	if err != nil {
		return nil, err
	}
	grants, err := p.planGrants(ctx, overview)
	if err != nil {
		return nil, fmt.Errorf("read the ACLs, which takes an administrator (see --user): %w", err)
	}
	schemas, err := p.planSchemas(ctx)
	return slices.Concat(plan, grants, schemas), err
}

func (p *Planner) planSchemas(ctx context.Context) (plan Plan, err error) {
	if p.Registry == nil {
		return nil, nil
	}
	changes, err := p.Registry.Plan(ctx, p.Topology)
	for _, change := range changes {
		step := Step{Alter, "schema " + change.Subject, change.Summary, nil, func(ctx context.Context) error { return p.Registry.Apply(ctx, change) }}
		if change.Refusal != nil {
			step = Step{Kind: Refused, Subject: step.Subject, Detail: change.Refusal.Error()}
		} else if change.New {
			step.Kind = Add
		}
		plan = append(plan, step)
	}
	return plan, err
}

func namesOf(topics []*topology.Topic) (names []string) {
	for _, topic := range topics {
		names = append(names, topic.Name)
	}
	return names
}
