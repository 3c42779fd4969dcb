package hosts

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/base/sleep"
)

// Announce waits until Kafka has the first report of a daemon that needs others, so that their next flush reaches it.
func (n *Network) Announce(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 2*reportEvery)
	defer cancel()
	for retryAt := time.Now(); n.Speaks && n.announcedAt().IsZero(); {
		if !time.Now().Before(retryAt) {
			n.reportSoon()
			retryAt = time.Now().Add(retryEvery)
		}
		if !sleep.For(ctx, checkEvery) {
			slog.Warn("other daemons do not know of this one yet: check that it may write the topic", "topic", n.Topic())
			return
		}
	}
}

func (n *Network) announcedAt() time.Time {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.announced
}

// findPeers returns once every daemon that has reported so far is known. Otherwise a flush could skip a daemon that has not
// been heard yet.
func (n *Network) findPeers(ctx context.Context) error {
	if len(n.Tasks) == 2 { // a daemon that ingests and tiers needs no others, and may lack the right to hear them
		_ = n.hearAll(ctx)
		return nil
	}
	n.awaitAnswers(ctx)
	for giveUp := time.Now().Add(silentAfter); ; {
		err := n.hearAll(ctx)
		if err == nil {
			return nil
		} else if time.Now().After(giveUp) || !sleep.For(ctx, retryEvery) {
			return fmt.Errorf("the other daemons could not be heard through %s: %w", n.Topic(), err)
		}
	}
}

// awaitAnswers waits briefly for daemons that both ingest and tier, since they report only after they have heard another
// daemon.
func (n *Network) awaitAnswers(ctx context.Context) {
	for giveUp := time.Now().Add(reportEvery); n.Speaks && time.Now().Before(giveUp); {
		at, accompanied := n.announcedAt(), slices.ContainsFunc(n.Peers(), func(p Peer) bool { return p.Present() })
		if accompanied || !at.IsZero() && time.Since(at) > answerTime || !sleep.For(ctx, checkEvery) {
			return
		}
	}
}

// hearAll waits for the listener to reach the topic's present end.
func (n *Network) hearAll(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, reportEvery)
	defer cancel()
	partitions, err := n.Cluster.Partitions(ctx, n.Topic())
	if err != nil {
		return err
	}
	for !n.hasHeard(partitions[0].End) {
		if !sleep.For(ctx, checkEvery) {
			return context.Cause(ctx)
		}
	}
	return nil
}

func (n *Network) hasHeard(end int64) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.heardUpTo >= end
}
