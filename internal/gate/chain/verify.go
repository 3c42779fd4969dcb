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
func Verify(ctx context.Context, cluster *kafka.Cluster, store coldstore.Store, trusted Trusted, topic string) (*Report, error) {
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
		v.problem("the topic has %d partitions, and so no one order", len(partitions))
	}
	for i := range partitions {
		if _, err := cluster.Scan(ctx, &partitions[i], partitions[i].Start, v.addRecord); err != nil {
			return nil, err
		}
	}
	return v.finish(), nil
}

type verifier struct {
	Report
	trusted Trusted
	topic   string
	chains  map[string]*found
	// sendings has the offset of each signature, and citations the records that must be there.
	sendings  map[sending]int64
	citations []citation
}

type sending struct {
	hash string
	sent int64
}

type citation struct {
	Ref
	by string
	// before is the record that cites it, if it is not a head.
	before *place
}

// found is the records of one chain, by position. A nil place is one whose record was changed.
type found struct {
	places   map[uint64]*place
	furthest *place
	covered  uint64
}

type place struct {
	Ref
	previous     string
	offset, sent int64
}

// overtook reports whether the record stands before an earlier one of its writer, which was not merely sent again later.
func (p *place) overtook(earlier *place) bool {
	return p.offset < earlier.offset && p.sent > earlier.sent
}

func newVerifier(trusted Trusted, topic string) *verifier {
	return &verifier{Report: Report{Problems: []string{}}, trusted: trusted, topic: topic, chains: map[string]*found{}, sendings: map[sending]int64{}}
}

func (v *verifier) problem(format string, args ...any) {
	v.Problems = append(v.Problems, fmt.Sprintf(format, args...))
}

func (v *verifier) chain(id string) *found {
	if v.chains[id] == nil {
		v.chains[id] = &found{places: map[uint64]*place{}}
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
	s, err := v.trusted.check(v.topic, r)
	if err != nil {
		v.problem("offset %d: %v", r.Offset, err)
		if places := v.chain(s.Chain).places; errors.Is(err, errChanged) && places[s.Position] == nil {
			places[s.Position] = nil
		}
		return nil
	}
	if original, copied := v.sendings[sending{s.ref.Hash, s.sent}]; copied {
		v.problem("offset %d: copied: it repeats offset %d, which is %s", r.Offset, original, s.ref)
		return nil
	}
	v.sendings[sending{s.ref.Hash, s.sent}] = r.Offset
	c, here := v.chain(s.Chain), &place{s.ref, s.Previous, r.Offset, s.sent}
	switch known := c.places[s.Position]; {
	case known != nil && known.Hash == here.Hash:
		v.Resent++
		return nil
	case known != nil:
		v.problem("offset %d: inserted: offset %d is %s already", r.Offset, known.offset, s.ref)
		return nil
	case c.furthest == nil || s.Position > c.furthest.Position:
		c.furthest = here
	case c.furthest.overtook(here):
		v.problem("offset %d: reordered: it is %s, and comes after position %d at offset %d", r.Offset, s.ref, c.furthest.Position, c.furthest.offset)
	}
	if c.places[s.Position] = here; s.Follows != nil {
		v.citations = append(v.citations, citation{*s.Follows, fmt.Sprintf("offset %d", r.Offset), here})
	}
	return nil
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
		switch there, claimed := c.places[cited.Position]; {
		case !claimed && !cut[cited.Chain] && (c.furthest == nil || cited.Position > c.furthest.Position):
			cut[cited.Chain] = true
			v.problem("removed: the tail is cut: %s cites %s, %s", cited.by, cited.Ref, c.ending())
		case there == nil:
		case there.Hash != cited.Hash:
			v.problem("offset %d: changed: %s cites another record as %s", there.offset, cited.by, cited.Ref)
		case cited.before != nil && cited.before.overtook(there):
			v.problem("offset %d: reordered: it comes after %s, which follows it", there.offset, cited.by)
		}
	}
	return &v.Report
}

func (c *found) ending() string {
	if c.furthest == nil {
		return "of which nothing is left"
	}
	return fmt.Sprintf("which ends with position %d at offset %d", c.furthest.Position, c.furthest.offset)
}

func (v *verifier) checkChain(id string, c *found) {
	if c.furthest == nil {
		return
	}
	v.Chains++
	var next uint64
	for _, position := range slices.Sorted(maps.Keys(c.places)) {
		here, before := c.places[position], c.places[position-1]
		switch {
		case position > c.furthest.Position:
			return
		case position == next+1:
			v.problem("removed: position %d of chain %s is missing%s", next, id, here.whereabouts())
		case position > next:
			v.problem("removed: positions %d to %d of chain %s are missing%s", next, position-1, id, here.whereabouts())
		case here != nil && before != nil && here.previous != before.Hash:
			v.problem("offset %d: changed: it is not the record that offset %d follows", before.offset, here.offset)
		}
		if next = position + 1; position >= c.covered {
			v.Uncovered++
		}
	}
}

func (p *place) whereabouts() string {
	if p == nil {
		return ""
	}
	return fmt.Sprintf(", before offset %d", p.offset)
}
