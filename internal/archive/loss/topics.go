package loss

import (
	"slices"

	"github.com/ingestd/ingestd/internal/spool/ledger"
	"github.com/ingestd/ingestd/internal/topology"
)

// TieredTopics returns every topic that should reach the cold store: the declared ones, those under former names, and Stranded ones.
func TieredTopics(declared *topology.Topology, claims *ledger.Ledger) []*topology.Topic {
	topics := slices.DeleteFunc(declared.Stored(), func(topic *topology.Topic) bool { return !topic.Tiered() })
	return append(topics, Stranded(declared, claims)...)
}

// Stranded returns a stand-in for each topic that is no longer declared, and that has acknowledged samples which are not yet tiered.
func Stranded(declared *topology.Topology, claims *ledger.Ledger) (stranded []*topology.Topic) {
	for _, book := range claims.Books() {
		name := book.Topic
		if parent, letters := topology.DeadLetterParent(name); letters && parent != "" {
			name = parent
		}
		if declared.Lookup(name) == nil && slices.ContainsFunc(book.Entries(), func(entry ledger.Entry) bool { return !entry.Tiered }) {
			stranded = append(stranded, topology.Undeclared(book.Topic))
		}
	}
	return stranded
}

// Removed returns a stand-in for each name that the config no longer has, and that this daemon once stored under or knows
// as a former name. Their gaps count like any other.
func (s *Survey) Removed() (removed []*topology.Topic) {
	declared, renames := s.Topology(), s.Notes.Renames()
	var names []string
	for _, book := range s.Ledger.Books() {
		if declared.Stores(book.Topic) == nil {
			names = append(names, book.Topic)
		}
	}
	for _, topic := range declared.Topics() {
		names = append(names, renames.Unlisted(declared, topic)...)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		removed = append(removed, topology.Undeclared(name))
	}
	return removed
}
