package loss

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/spool/ledger"
	"github.com/ingestd/ingestd/internal/topology"
)

// Unlisted says that a topic has samples or dead letters under a former name which its aliases leave out.
func Unlisted(topic *topology.Topic, former string) string {
	what, name := "samples", topic.Name
	if topic.Parent != nil {
		what, name = "dead letters", topic.Parent.Name
		former, _ = topology.DeadLetterParent(former)
	}
	return fmt.Sprintf("older %s are stored under the former name %s: put %[2]s in the aliases of %s, or declare it as a topic of its own", what, former, name)
}

// OtherMachine says that a topic has samples under a former name to which its machine's shots do not apply.
func OtherMachine(topic, former *topology.Topic) string {
	return fmt.Sprintf("older samples are stored under the former name %s, and belong to the shots of %s and not of %s: "+
		"take %[1]s out of the aliases of %[4]s, and declare it as a topic of its own", former.Name, former.Machine(), topic.Machine(), topic.Name)
}

// Extents returns where the samples lie that were stored under one name, given its files and its claims. Lost ones count too.
func Extents(snapshot *archive.Snapshot, claims []ledger.Entry) (extents []block.Extent) {
	for i := range snapshot.Partitions {
		for file := range snapshot.Partitions[i].Touching(coldindex.Anything) {
			extents = append(extents, file.Extent)
		}
		for _, lost := range InPartition(snapshot.Topic, &snapshot.Partitions[i], nil) {
			extents = append(extents, lost.Extent)
		}
	}
	for _, claim := range claims {
		extents = append(extents, claim.Extent)
	}
	return extents
}

// Misnamed returns, by former name, why reads of a declared topic fail for what is stored under that name.
func (s *Survey) Misnamed() map[string]string {
	declared, renames, reasons := s.Topology(), s.Notes.Renames(), map[string]string{}
	for _, topic := range declared.Topics() {
		for _, former := range renames.Unlisted(declared, topic) {
			if s.holds(former) {
				reasons[former] = Unlisted(topic, former)
			}
		}
		for _, former := range topic.Former {
			if topic.Tiered() && former.Machine() != topic.Machine() && s.holds(former.Name) {
				reasons[former.Name] = OtherMachine(topic, former)
			}
		}
	}
	return reasons
}

// holds reports whether anything was stored under a name, as far as the last look at the archive tells.
func (s *Survey) holds(name string) bool {
	untiered := slices.ContainsFunc(s.Ledger.Book(name).Entries(), func(entry ledger.Entry) bool { return !entry.Tiered })
	return untiered || len(cmp.Or(s.Archive.Latest(name), &archive.Snapshot{}).Partitions) > 0
}
