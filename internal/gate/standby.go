package gate

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/ingestd/ingestd/internal/gate/chain"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/topology/access"
)

// leases has one for each command topic. Of the gates of one name, only the one that holds it issues commands.
type leases struct {
	mu      sync.Mutex
	byGroup map[string]*kafka.Lease
}

// Configure replaces the settings. With nil, the gate issues nothing, and lets another take over at once.
func (g *Gate) Configure(settings *Settings) (err error) {
	g.leases.mu.Lock()
	defer g.leases.mu.Unlock()
	before, wanted := g.leases.byGroup, map[string]*kafka.Lease{}
	if settings != nil && g.Signer.Lost == nil {
		for _, topic := range settings.Topics {
			group := access.GateGroup(topic, settings.Name)
			lease := before[group]
			if delete(before, group); lease == nil {
				var failure error
				if lease, failure = g.Cluster.Lease(group, topic, g.Instance); failure != nil {
					err = errors.Join(err, failure)
					continue
				}
			}
			wanted[group] = lease
		}
	}
	g.settings.Store(settings)
	g.leases.byGroup = wanted
	for _, lease := range before {
		lease.Leave()
	}
	return err
}

// Settings returns nil if the config has no gate.
func (g *Gate) Settings() *Settings { return g.settings.Load() }

func (g *Gate) leaseOf(topic, name string) *kafka.Lease {
	g.leases.mu.Lock()
	defer g.leases.mu.Unlock()
	return g.leases.byGroup[access.GateGroup(topic, name)]
}

// inCharge asks a lease in one of its ways. A gate that Kafka allows no lease goes on without, since the intents alone keep a token to one command.
func (g *Gate) inCharge(ctx context.Context, topic, name string, ask func(*kafka.Lease, context.Context) error) error {
	lease := g.leaseOf(topic, name)
	if g.Signer.Lost != nil {
		return g.Signer.Lost
	} else if lease == nil {
		return errors.New("the gate is stopping, or its config has changed")
	}
	switch err := ask(lease, ctx); {
	case err == nil || errors.Is(err, kafka.ErrNoLease):
		return nil
	case errors.Is(err, kafka.ErrStandingBy):
		return fmt.Errorf("this gate stands by, because another gate named %s is in charge of %s: send it there", name, topic)
	default:
		return fmt.Errorf("the gate does not know whether it is in charge: %w", err)
	}
}

// Status is how a gate stands with one command topic.
type Status struct {
	Name  string `json:"name"`
	Topic string `json:"topic"`
	// State is "in charge", "standing by", "joining" or "stopped".
	State string `json:"state"`
}

// Status returns that of each command topic, and what an operator should mend.
func (g *Gate) Status() (all []Status, problem error) {
	settings := g.Settings()
	if settings == nil {
		return nil, nil
	}
	if key := g.unlistedKey.Load(); key != nil {
		problem = fmt.Errorf("the audit topic has records of another key, %.32q, which `ingestd verify` refuses. If this daemon's key is new, give it to "+
			"the actuators. List the keys of all gates, old and new, in chain.trusted_keys: each one's cold store has them in %s", *key, chain.KeysFolder)
	}
	for _, topic := range settings.Topics {
		state := "stopped"
		if lease := g.leaseOf(topic, settings.Name); lease != nil {
			switch standing := lease.Standing(); {
			case errors.Is(standing, kafka.ErrNoLease):
				problem = fmt.Errorf("%w, so a second gate would not stand by: run `ingestd topology apply`", standing)
				fallthrough
			case standing == nil:
				state = "in charge"
			case errors.Is(standing, kafka.ErrStandingBy):
				state = "standing by"
			default:
				state = "joining"
			}
		}
		all = append(all, Status{settings.Name, topic, state})
	}
	return all, problem
}
