package query

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

// Many slow series make many short runs, which share row groups. So a result is sent in batches of series: the pieces of
// each batch are looked up again, and their short runs are copied out of each row group in one visit.
const (
	batchBytes = 32 << 20
	// The estimated memory of a piece without its samples, and of one value of variable width.
	pieceBytes, varyingBytes = 800, 256
)

// load is the memory that one series would take in a batch.
type load struct {
	id     seriesID
	rank   rank
	series block.Series
	schema *topology.Schema
	bytes  int
}

func isShort(p *piece) bool { return p.run != nil && p.run.Rows < block.LongRun }

// weigh adds a piece to its series' load. It keeps the piece only while the whole result fits in one batch.
func (r *Result) weigh(p *piece) {
	id, bytes := p.id(), pieceBytes
	if r.loads[id] == nil {
		r.loads[id] = &load{id: id, rank: p.rank, series: p.series, schema: p.schema}
	}
	for i := 0; isShort(p) && i < len(p.schema.Fields); i++ {
		bytes += p.run.Rows * (8 + cmp.Or(p.schema.Fields[i].Width(), varyingBytes))
	}
	r.loads[id].bytes += bytes
	r.weight += bytes
	r.units[p.series.Unit] = true
	if p.stored.Counts {
		r.countTypes[p.stored.Fields[0].Type] = true
	} else {
		r.countTypes[0] = true
	}
	if last := len(r.schemas) - 1; last < 0 || r.schemas[last] != p.schema {
		r.schemas = append(r.schemas, p.schema)
	}
	if r.pieces = append(r.pieces, *p); r.weight > batchBytes {
		r.pieces = nil
	}
}

// eachBatch visits pieces in the result's order.
func (r *Result) eachBatch(visit func([]piece) error) error {
	if r.weight <= batchBytes {
		return r.prepare(r.pieces, visit)
	}
	for _, each := range r.loads {
		each.series, each.schema = each.series.Relabel(each.schema, r.layout), r.layout
	}
	loads := slices.SortedFunc(maps.Values(r.loads), func(a, b *load) int {
		return cmp.Or(a.rank.compare(b.rank), a.series.Compare(&b.series))
	})
	for len(loads) > 0 {
		names := map[seriesID]bool{}
		for bytes := 0; len(loads) > 0 && (len(names) == 0 || bytes+loads[0].bytes <= batchBytes); loads = loads[1:] {
			names[loads[0].id], bytes = true, bytes+loads[0].bytes
		}
		pieces, err := r.findAgain(names)
		if err == nil {
			err = r.prepare(pieces, visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Result) findAgain(names map[seriesID]bool) (pieces []piece, err error) {
	for name := range names {
		if p := r.previous[name]; p != nil {
			pieces = append(pieces, *p)
		}
	}
	for _, from := range r.sources {
		if err := r.eachPiece(from, func(p *piece) error {
			if names[p.id()] {
				pieces = append(pieces, *p)
			}
			return nil
		}); err != nil {
			return nil, err
		}
	}
	return pieces, nil
}

// prepare sorts a batch and visits it. The pieces must come in file order, so that each shared row group is decoded once. A
// single series reads its files in order anyway, so its short runs are not copied.
func (r *Result) prepare(pieces []piece, visit func([]piece) error) error {
	several := false
	for i := range pieces {
		p := &pieces[i]
		p.series, p.schema = p.series.Relabel(p.schema, r.layout), r.layout
		several = several || compareSeries(p, &pieces[0]) != 0
	}
	for i := 0; several && i < len(pieces); i++ {
		if p := &pieces[i]; isShort(p) && p.held == nil {
			shared, err := r.cut(p)
			if err != nil {
				return err
			}
			p.held, p.shift = block.New(shared.Schema, shared.Series), 0
			p.held.Extend(shared)
		}
	}
	slices.SortFunc(pieces, comparePieces)
	return visit(pieces)
}
