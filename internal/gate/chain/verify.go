package chain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
)

// Report is what a check of a topic found.
type Report struct {
	Records int `json:"records"`
	Chains  int `json:"chains"`
	// Resent counts records that their writer sent once more after a fault, which is no problem.
	Resent int `json:"resent"`
	// Uncovered counts the records that came after their chain's last head, whose removal could go unseen.
	Uncovered int      `json:"uncovered"`
	Problems  []string `json:"problems"`
}

// Verify checks every record of a topic against its chain, and the chains against the heads in the cold store.
// With across, it also checks the machine's commands and its audit records against each other.
func Verify(ctx context.Context, cluster *kafka.Cluster, store coldstore.Store, trusted Trusted, topic string, across bool) (*Report, error) {
	v := newVerifier(trusted, topic)
	// The heads come first, so that none is newer than the records.
	if err := readHeads(ctx, store, trusted, topic, v.addHead); err != nil {
		return nil, fmt.Errorf("read the heads in the cold store: %w", err)
	}
	partitions, err := cluster.Partitions(ctx, topic)
	if err != nil {
		return nil, err
	}
	if len(partitions) > 1 {
		v.problem("the topic has %d partitions, so its records have no single order", len(partitions))
	}
	if err := cluster.ScanAll(ctx, partitions, v.addRecord); err != nil {
		return nil, err
	}
	report := v.finish()
	if across {
		disagreements, err := checkAcross(ctx, cluster, trusted, topic)
		report.Problems = append(report.Problems, disagreements...)
		return report, err
	}
	return report, nil
}

type verifier struct {
	Report
	trusted Trusted
	topic   string
	chains  map[string]*chainRecords
	// sendings has the offset of each signature, and citations the records that must be there.
	sendings  map[sending]int64
	citations []citation
}

// sending tells apart the times that one record was sent. Only a copy repeats both parts.
type sending struct {
	hash string
	sent int64
}

// citation is a record that a head, or the first record of a later chain, says must be in the topic.
type citation struct {
	Ref
	by string
	// before is the record that cites it, if it is not a head.
	before *placedRecord
}

// chainRecords is the records of one chain, by position. A nil entry stands for a record that was changed.
type chainRecords struct {
	byPosition map[uint64]*placedRecord
	furthest   *placedRecord
	origin     origin
	// covered counts the positions that a head vouches for.
	covered uint64
}

// placedRecord is a record with a valid signature, and where it stands in the topic.
type placedRecord struct {
	Ref
	previous     string
	offset, sent int64
}

// overtook reports whether the record stands before an earlier one of its writer, which was not merely sent again later.
func (p *placedRecord) overtook(earlier *placedRecord) bool {
	return p.offset < earlier.offset && p.sent > earlier.sent
}

func newVerifier(trusted Trusted, topic string) *verifier {
	return &verifier{Report: Report{Problems: []string{}}, trusted: trusted, topic: topic, chains: map[string]*chainRecords{}, sendings: map[sending]int64{}}
}

func (v *verifier) problem(format string, args ...any) {
	v.Problems = append(v.Problems, fmt.Sprintf(format, args...))
}

func (v *verifier) chain(id string) *chainRecords {
	if v.chains[id] == nil {
		v.chains[id] = &chainRecords{byPosition: map[uint64]*placedRecord{}}
	}
	return v.chains[id]
}

func (v *verifier) addHead(name string, h *head, problem error) {
	if problem != nil {
		v.problem("%s: %v", name, problem)
		return
	}
	for _, ref := range h.Records {
		v.citations = append(v.citations, citation{Ref: ref, by: "the head of " + h.Time})
		v.chain(ref.Chain).covered = max(v.chain(ref.Chain).covered, ref.Position+1)
	}
}

func (v *verifier) addRecord(r *kgo.Record) error {
	v.Records++
	s, err := v.trusted.Check(v.topic, r)
	if err != nil {
		v.problem("offset %d: %v", r.Offset, err)
		if byPosition := v.chain(s.Chain).byPosition; errors.Is(err, errChanged) && byPosition[s.Position] == nil {
			byPosition[s.Position] = nil
		}
		return nil
	}
	if original, copied := v.sendings[sending{s.Ref.Hash, s.sent}]; copied {
		v.problem("offset %d: copied: it repeats offset %d, which is %s", r.Offset, original, s.Ref)
		return nil
	}
	v.sendings[sending{s.Ref.Hash, s.sent}] = r.Offset
	if !s.Sealed && !v.stampFits(r, &s) {
		v.problem("offset %d: changed: its ingestd-source or ingestd-seq does not fit %s", r.Offset, s.Ref)
	}
	c, here := v.chain(s.Chain), &placedRecord{s.Ref, s.Previous, r.Offset, s.sent}
	switch known := c.byPosition[s.Position]; {
	case known != nil && known.Hash == here.Hash:
		v.Resent++
		return nil
	case known != nil:
		v.problem("offset %d: inserted: offset %d is %s already", r.Offset, known.offset, s.Ref)
		return nil
	case c.furthest == nil || s.Position > c.furthest.Position:
		c.furthest = here
	case c.furthest.overtook(here):
		v.problem("offset %d: reordered: it is %s, and comes after position %d at offset %d", r.Offset, s.Ref, c.furthest.Position, c.furthest.offset)
	}
	c.byPosition[s.Position] = here
	if s.Follows != nil {
		v.citations = append(v.citations, citation{*s.Follows, fmt.Sprintf("offset %d", r.Offset), here})
	}
	return nil
}

// stampFits checks the stamp of a record that has no seal. A command's names its place in
// its chain, and the audit records of one chain have one source, whose numbers rise with their positions.
func (v *verifier) stampFits(r *kgo.Record, s *Signed) bool {
	stamp, _ := record.ReadStamp(r) // Check has read it
	own, c := origin{stamp.Source, stamp.Numbers.From - s.Position}, v.chain(s.Chain)
	if c.origin = cmp.Or(c.origin, own); v.topic == topology.CommandsName(v.topic) {
		return own == origin{s.Chain, 0}
	}
	return own == c.origin
}

// origin is the stamp of a chain's first record.
type origin struct {
	source string
	number uint64
}

func (v *verifier) finish() *Report {
	for _, id := range slices.Sorted(maps.Keys(v.chains)) {
		v.checkChain(id, v.chains[id])
	}
	// The furthest citation of a chain comes first, so that a cut tail is reported once.
	slices.SortStableFunc(v.citations, func(a, b citation) int { return cmp.Compare(b.Position, a.Position) })
	cut := map[string]bool{}
	for _, cited := range v.citations {
		c := v.chain(cited.Chain)
		switch there, claimed := c.byPosition[cited.Position]; {
		case !claimed && !cut[cited.Chain] && (c.furthest == nil || cited.Position > c.furthest.Position):
			cut[cited.Chain] = true
			v.problem("removed: the tail is cut: %s cites %s, %s", cited.by, cited.Ref, c.ending())
		case there == nil: // checkChain or addRecord has reported it
		case there.Hash != cited.Hash:
			v.problem("offset %d: changed: %s cites another record as %s", there.offset, cited.by, cited.Ref)
		case cited.before != nil && cited.before.overtook(there):
			v.problem("offset %d: reordered: it comes after %s, which follows it", there.offset, cited.by)
		}
	}
	return &v.Report
}

func (c *chainRecords) ending() string {
	if c.furthest == nil {
		return "of which nothing is left"
	}
	return fmt.Sprintf("which ends with position %d at offset %d", c.furthest.Position, c.furthest.offset)
}

func (v *verifier) checkChain(id string, c *chainRecords) {
	if c.furthest == nil {
		return
	}
	v.Chains++
	var next uint64
	for _, position := range slices.Sorted(maps.Keys(c.byPosition)) {
		here, before := c.byPosition[position], c.byPosition[position-1]
		switch {
		case position > c.furthest.Position:
			return
		case position == next+1:
			v.problem("removed: position %d of chain %s is missing%s", next, id, here.beforeOffset())
		case position > next:
			v.problem("removed: positions %d to %d of chain %s are missing%s", next, position-1, id, here.beforeOffset())
		case here != nil && before != nil && here.previous != before.Hash:
			v.problem("offset %d: changed: it is not the record that offset %d follows", before.offset, here.offset)
		}
		next = position + 1
		if position >= c.covered {
			v.Uncovered++
		}
	}
}

func (p *placedRecord) beforeOffset() string {
	if p == nil {
		return ""
	}
	return fmt.Sprintf(", before offset %d", p.offset)
}
