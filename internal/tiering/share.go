package tiering

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/topology"
)

const (
	// The consumer group only avoids duplicate work, since the cold store decides whose file counts. So if a partition's
	// owner is this late with a file, any other daemon writes it.
	ownerPatience = 20 * time.Second
	// lookEvery is how often the store is asked how far another daemon's partition has come.
	lookEvery = 5 * time.Second
)

// share keeps the daemon in the group of the daemons that tier to the same store.
func (t *Tierer) share(ctx context.Context) {
	declared := t.Topology()
	if t.Group() == "" || declared == t.shared {
		return
	}
	var topics []string
	for _, topic := range declared.Topics() {
		if topic.Tiered() && topic.Class != topology.DeadLetter {
			topics = append(topics, topic.Name)
		}
	}
	member := t.member.Load()
	if slices.Sort(topics); member != nil && slices.Equal(member.Topics, topics) {
		t.shared = declared
		return
	}
	id, err := t.Archive.ID(ctx)
	if err != nil {
		return // the pass reports it
	}
	member.Leave()
	if member, err = t.Cluster.Join(t.Group()+"."+id, topics); err != nil {
		member = nil
		slog.Warn("could not join the tiering group, so this daemon tiers every partition", "error", err)
	}
	t.member.Store(member)
}

// owned reports whether this daemon should tier the partition. That is always so for a topic that the group does not share
// out.
func (p *partition) owned() bool {
	member := p.member.Load()
	if member == nil {
		return true
	}
	_, shared := slices.BinarySearch(member.Topics, p.topic.Name)
	return !shared || member.Owns(p.topic.Name, p.source.Index)
}

// ownerUnseen reports whether records wait, and it is time to ask the store whether their owner has tiered them.
func (p *partition) ownerUnseen() bool {
	return p.pending.from < p.source.End && time.Since(p.looked) > lookEvery
}

// watch reads how far the owner has come, and reports whether it is overdue.
func (p *partition) watch(ctx context.Context) (overdue bool, err error) {
	if p.owed() || p.pending.stale || p.ownerUnseen() {
		if _, err := p.nextFile(ctx); err != nil {
			p.guessPending(ctx)
			return false, err
		}
	}
	late := !p.pending.oldest.IsZero() && time.Since(p.pending.oldest) > p.topic.TierAfter+min(ownerPatience, (p.topic.HistoryKept()-p.topic.TierAfter)/4)
	return late || p.owed() && time.Since(p.owedSince) > ownerPatience, nil
}

// owed reports whether records from before the end of a shot still wait.
func (p *partition) owed() bool {
	return !p.owedSince.IsZero() && (p.pending.topicID != p.source.TopicID() || p.pending.from < min(p.owedEnd, p.source.End))
}
