package lineage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/gate/chain"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
)

// clockSlack is how far the clocks of daemons and brokers may differ.
const clockSlack = time.Hour

// ErrNotFound is the error for an id that no signed record has.
var ErrNotFound = errors.New("not found")

// Reader is safe for concurrent use. A machine is named by itself or by any of its topics.
type Reader struct {
	Cluster *kafka.Cluster
	Keys    *chain.Keyring
	// Settle gives what this daemon has spooled for a topic a moment to reach Kafka.
	Settle func(ctx context.Context, topic string) (settled bool)
}

// Checker returns a function that checks the records of a topic. The first time that it
// meets a key that it does not know, it asks the archive, since another daemon may be new.
func (r *Reader) Checker(ctx context.Context) func(*kgo.Record) (chain.Signed, bool) {
	trusted, asked := r.Keys.Trusted(), false
	return func(each *kgo.Record) (chain.Signed, bool) {
		if signer := chain.SignerOf(each); signer != "" && trusted[signer] == nil && !asked {
			brief, cancel := context.WithTimeout(ctx, 2*time.Second)
			defer cancel()
			_ = r.Keys.Exchange(brief, false) // the daemon reports a store that is away
			trusted, asked = r.Keys.Trusted(), true
		}
		s, err := trusted.Check(each.Topic, each)
		return s, err == nil
	}
}

// scan visits the signed records of a topic that are wanted, from some time on. A topic that does not exist has none.
func (r *Reader) scan(ctx context.Context, topic string, from time.Time, wanted func(*kgo.Record) bool, visit func(*kgo.Record, *chain.Signed) error) error {
	r.Settle(ctx, topic)
	partitions, err := r.Cluster.Partitions(ctx, topic)
	if errors.Is(err, kafka.ErrNoTopic) {
		return nil
	} else if err != nil {
		return fmt.Errorf("%s: %w", topic, err)
	} else if err := r.Cluster.SkipTo(ctx, partitions, from.Add(-clockSlack)); err != nil {
		return err
	}
	check := r.Checker(ctx)
	return r.Cluster.ScanAll(ctx, partitions, func(each *kgo.Record) error {
		if !wanted(each) {
			return nil
		} else if s, signed := check(each); signed {
			return visit(each, &s)
		}
		return nil
	})
}

// decisions visits a gate's audit records, each once. The wanted ones have any of the mentioned texts.
func (r *Reader) decisions(ctx context.Context, machine string, from time.Time, mentioned []string, visit func(*chain.Decision)) error {
	seen := map[chain.Ref]bool{}
	wanted := func(each *kgo.Record) bool { return mentions(string(each.Value), mentioned) }
	return r.scan(ctx, topology.AuditName(machine), from, wanted, func(each *kgo.Record, s *chain.Signed) error {
		if d, ofGate := chain.ReadDecision(each); ofGate && !seen[s.Ref] {
			seen[s.Ref] = true
			visit(&d)
		}
		return nil
	})
}

func mentions(text string, parts []string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

// member returns a member of a JSON object, as a gate writes it.
func member(name, value string) string {
	text, _ := json.Marshal(value) // strings always marshal
	return `"` + name + `":` + string(text)
}

// Proposal finds one in Kafka. It waits a moment for one that has only just been made, perhaps on another daemon.
func (r *Reader) Proposal(ctx context.Context, machine, id string) (found *Proposal, err error) {
	const fresh, patience = 10 * time.Second, 2 * time.Second
	made, valid := timeOf(id)
	wanted := func(each *kgo.Record) bool { return record.Header(each, record.ProposalHeader) == id }
	for giveUp := time.Now().Add(patience); valid; {
		err = r.scan(ctx, topology.ProposalsName(machine), made, wanted, func(each *kgo.Record, s *chain.Signed) error {
			found = proposalOf(each, s)
			return kafka.ErrStop
		})
		if err != nil || found != nil {
			return found, err
		}
		valid = time.Since(made) < fresh && time.Now().Before(giveUp) && sleep.For(ctx, 100*time.Millisecond)
	}
	return nil, fmt.Errorf("%w: %s has no proposal %.256q that a trusted daemon has signed", ErrNotFound, topology.ProposalsName(machine), id)
}

// Command is one that a gate has issued.
type Command struct {
	chain.Ref
	ID        string `json:"jti"`
	Key       string `json:"key"`
	Body      string `json:"body"`
	Principal string `json:"principal"`
	Proposal  string `json:"proposal,omitempty"`
	Time      string `json:"time"`
	Offset    int64  `json:"offset"`
}

// commands returns those whose links have any of some members, from some time on.
func (r *Reader) commands(ctx context.Context, machine string, from time.Time, mentioned ...string) (found []Command, err error) {
	wanted := func(each *kgo.Record) bool { return mentions(record.Header(each, chain.LinkHeader), mentioned) }
	err = r.scan(ctx, topology.CommandsName(machine), from, wanted, func(each *kgo.Record, s *chain.Signed) error {
		if !slices.ContainsFunc(found, func(c Command) bool { return c.Ref == s.Ref }) {
			found = append(found, Command{s.Ref, s.ID, string(each.Key), string(each.Value), s.Principal, s.Proposal, s.Time, each.Offset})
		}
		return nil
	})
	return found, err
}

// Command returns the latest that a token's id has issued. Mostly that is recent, so the recent ones are read first.
func (r *Reader) Command(ctx context.Context, machine, id string) (*Command, error) {
	for _, from := range []time.Time{time.Now(), {}} {
		if found, err := r.commands(ctx, machine, from, member("jti", id)); err != nil {
			return nil, err
		} else if len(found) > 0 {
			return &found[len(found)-1], nil
		}
	}
	return nil, fmt.Errorf("%w: %s has no command with the jti %.256q", ErrNotFound, topology.CommandsName(machine), id)
}
