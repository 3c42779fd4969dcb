package hosts

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ingestd/ingestd/internal/base/sleep"
)

// The services that can be asked to flush.
const (
	Ingest = "ingest"
	Tier   = "tier"
)

const checkEvery, answerTime = 20 * time.Millisecond, time.Second

// Answer says that a flush is done.
type Answer struct {
	Number int64  `json:"number"`
	Error  string `json:"error,omitempty"`
}

// Ask asks each peer that runs a service to flush it, and waits for the peers that are not silent.
func (n *Network) Ask(ctx context.Context, service string) error {
	own := n.Describe()
	if len(own.Services) == 0 { // a bare gate has no samples to ask for
		return nil
	}
	if err := n.findPeers(ctx); err != nil {
		return err
	}
	asked := func(p Peer) bool { return slices.Contains(p.Services, service) && p.Present() }
	// A daemon that both ingests and tiers may report only once it is asked, so it may not be known yet.
	unheardOf := len(n.Tasks) == 0
	if !unheardOf && !slices.ContainsFunc(n.Peers(), asked) {
		return nil
	}
	number, began := n.beginAsking(service), time.Now()
	defer n.endAsking()
	for sleep.For(ctx, checkEvery) {
		var errs []error
		waiting := unheardOf && (!n.wasHeard(number) || time.Since(began) < answerTime)
		for _, p := range n.Peers() {
			answer := p.Answers[own.ID+"/"+service]
			if waiting = waiting || asked(p) && answer.Number < number; answer.Number >= number && answer.Error != "" {
				errs = append(errs, fmt.Errorf("on %s: %s", p.Host, answer.Error))
			}
		}
		if !waiting {
			return errors.Join(errs...)
		} else if time.Since(began) > silentAfter && !n.wasHeard(number) {
			return errors.New("the other daemons could not be asked through Kafka: flush on one that runs ingest or tier")
		}
	}
	return context.Cause(ctx)
}

func (n *Network) beginAsking(service string) int64 {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.asks[service], n.askers = max(time.Now().UnixNano(), n.asks[service]+1), n.askers+1
	n.reportSoon()
	return n.asks[service]
}

func (n *Network) endAsking() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.askers--; n.askers == 0 {
		clear(n.asks)
	}
}

func (n *Network) wasHeard(number int64) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.told >= number
}

// serve answers requests to flush a service. One run of the task answers all the daemons that have asked so far.
func (n *Network) serve(ctx context.Context, service string, task func(context.Context) error) {
	for sleep.For(ctx, 5*checkEvery) {
		due := map[string]Answer{}
		n.mu.Lock()
		for id, p := range n.peers {
			if asker := id + "/" + service; !p.Silent() && p.Asks[service] > n.answers[asker].Number {
				due[asker] = Answer{Number: p.Asks[service]}
			}
		}
		maps.DeleteFunc(n.answers, func(asker string, _ Answer) bool {
			id, _, _ := strings.Cut(asker, "/")
			return n.peers[id] == nil
		})
		n.mu.Unlock()
		if len(due) == 0 {
			continue
		}
		err := task(ctx)
		n.mu.Lock()
		for asker, answer := range due {
			if err != nil {
				answer.Error = err.Error()
			}
			n.answers[asker] = answer
		}
		n.mu.Unlock()
		n.reportSoon()
	}
}
