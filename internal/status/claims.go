package status

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/spool/ledger"
	"github.com/ingestd/ingestd/internal/status/hosts"
	"github.com/ingestd/ingestd/internal/topology"
)

// A sample that has been in the spool for less than this is on its way, and no other daemon is told of it.
const heldAfter = 2 * time.Second

// addClaims adds to a report for the other daemons the facts that only this daemon's ledger has.
func (m *Monitor) addClaims(report *hosts.Report) {
	if suspect := m.handingOver.Load(); suspect != nil {
		report.Suspect = *suspect
	}
	report.Held = map[string]block.Extent{}
	for _, topic := range report.Topics {
		confirmed := m.Spool.Log(topic).Confirmed()
		for _, entry := range m.Survey.Ledger.Book(topic).Entries() {
			waits := entry.To > confirmed && (report.Left || time.Since(time.Unix(0, entry.Acknowledged)) > heldAfter)
			if lostAndUnsaved := entry.StateLost && !entry.StateSaved; waits || lostAndUnsaved {
				report.Held[topic] = report.Held[topic].Union(entry.Extent)
			}
		}
	}
}

// Elsewhere returns a lack for the samples of a topic that other daemons may have accepted and not published.
func (m *Monitor) Elsewhere(topic string) (lacks []loss.Lack) {
	for _, p := range m.Network.Peers() {
		if !slices.Contains(p.Services, hosts.Ingest) || !slices.Contains(p.Topics, topic) {
			continue
		}
		if held, some := p.Held[topic]; some {
			lacks = append(lacks, loss.Lack{Extent: held, Text: fmt.Sprintf("accepted samples still wait in the spool on %s", p.Host)})
		}
		if p.Silent() {
			since := block.Everything()
			since.Times.First = p.Heard.Add(-heldAfter).UnixNano()
			lacks = append(lacks, loss.Lack{Extent: since, Text: fmt.Sprintf("the daemon that ingests on %s has been silent since %s, and its spool may hold samples",
				p.Host, block.FormatTime(p.Heard.UnixNano()))})
		}
	}
	return lacks
}

// HandOverClaims is the audit of a daemon that does not tier. For each topic with an open alarm, it asks a daemon that tiers
// to look for the samples. Publish waits until Kafka has all that the spool holds of a topic.
func (m *Monitor) HandOverClaims(ctx context.Context, publish func(context.Context, string) error) {
	const mostClaims = 32
	if !m.Survey.Ledger.Alarmed() {
		return
	}
	defer m.handingOver.Store(nil)
	for _, topic := range loss.TieredTopics(m.Topology(), m.Survey.Ledger) {
		book := m.Survey.Ledger.Book(topic.Name)
		alarms, open := book.Alarms()
		if !open || !m.Kafka.Ready() || !m.hasTieringPeer() {
			continue
		}
		claims, handed := slices.DeleteFunc(book.Entries(), func(entry ledger.Entry) bool { return entry.Tiered }), sequence.Set{}
		for _, claim := range claims {
			handed.Add(fmt.Sprint(claim.Source, claim.Partition), claim.Numbers)
		}
		if publish(ctx, topic.Name) != nil {
			continue
		}
		m.handingOver.Store(&map[string][]ledger.Entry{topic.Name: ledger.Coarsen(claims, mostClaims)})
		if m.Network.Ask(ctx, hosts.Tier) != nil || !m.hasTieringPeer() {
			continue
		}
		book.Update(func(entry *ledger.Entry) (keep bool) {
			entry.Tiered = entry.Tiered || handed.Contains(fmt.Sprint(entry.Source, entry.Partition), entry.Numbers)
			return !entry.Tiered || topic.Class == topology.State
		})
		book.Audited(alarms)
	}
}

func (m *Monitor) hasTieringPeer() bool {
	return slices.ContainsFunc(m.Network.Peers(), func(p hosts.Peer) bool { return p.Present() && slices.Contains(p.Services, hosts.Tier) })
}

// TakeOverClaims adds to the ledger the claims that other daemons are asking to have audited.
func (m *Monitor) TakeOverClaims() {
	for _, p := range m.Network.Peers() {
		for name, claims := range p.Suspect {
			if m.Topology().StoredAs(name) != nil {
				m.Survey.Ledger.Book(name).Adopt(slices.DeleteFunc(slices.Clone(claims), func(claim ledger.Entry) bool { return claim.Partition < 0 }))
			}
		}
	}
}
