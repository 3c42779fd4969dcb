package status

import (
	"context"
	"slices"

	"github.com/ingestd/ingestd/internal/spool/ledger"
	"github.com/ingestd/ingestd/internal/status/hosts"
)

// OnlyIngester reports whether no other daemon is known to take samples for a topic.
func (m *Monitor) OnlyIngester(topic string) bool {
	return !slices.ContainsFunc(m.Network.Peers(), func(p hosts.Peer) bool {
		return !p.Left && slices.Contains(p.Services, hosts.Ingest) && slices.Contains(p.Topics, topic)
	})
}

// HandOverState asks a daemon that tiers to audit some claims of a state topic, and reports whether one did. It must be
// called from the same goroutine as HandOverClaims.
func (m *Monitor) HandOverState(ctx context.Context, topic string, claims []ledger.Entry) bool {
	if !m.Kafka.Ready() || !m.hasTieringPeer() {
		return false
	}
	defer m.handingOver.Store(nil)
	m.handingOver.Store(&map[string][]ledger.Entry{topic: claims})
	return m.Network.Ask(ctx, hosts.Tier) == nil && m.hasTieringPeer()
}
