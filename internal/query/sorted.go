package query

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/ingestd/ingestd/internal/base/pack"
	"github.com/ingestd/ingestd/internal/base/scratch"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/correction"
	"github.com/ingestd/ingestd/internal/topology"
)

// sortedPieces puts the pieces of a result in its order, however many they are. Each is found once, in the order of the files.
type sortedPieces struct {
	packed *scratch.Map
	// schemas has those that the samples are stored with, and labels every label of those, in the order that the result has them.
	schemas []*topology.Schema
	labels  []string
	// ofKafka is how many of the first schemas were found in Kafka. numbers has the place of each schema and of its equals.
	ofKafka int
	numbers map[*topology.Schema]int
	// scalings has each list of corrections that scale a piece, and scalingNumbers has their places by their ids.
	scalings       [][]*correction.Correction
	scalingNumbers map[string]int
	readers        []*pieceReader
	count          int
	key            pack.Key
	value          pack.Writer
}

// A key ends with the piece's first time, its order, and a number of its own, since pieces of two partitions can agree in
// the rest. All before those names its series.
const timeAndOrder = 24

// choose makes a piece a part of the result.
func (r *Result) choose(p *piece) error {
	r.noteColumns(p)
	s := &r.pieces
	labels := p.series.Labels
	if !slices.Equal(p.stored.Labels, s.labels) {
		labels = p.series.Relabel(p.stored, &topology.Schema{Labels: s.labels}).Labels
	}
	for len(labels) > 0 && labels[len(labels)-1] == "" { // so that a series is the same before and after a label was added
		labels = labels[:len(labels)-1]
	}
	s.key, s.value = s.key[:0], s.value[:0]
	p.rank.pack(&s.key)
	s.key.Texts(labels...)
	s.key.EndList()
	s.count++
	s.key.Ints(p.from, int64(p.order), int64(s.count))

	p.series.Pack(&s.value)
	s.value.Ints(int64(p.window.rank), int64(r.schemaNumber(p.stored)), p.from, p.to, p.shift, int64(p.order), int64(s.scalingNumber(r.scalingOf(p))))
	p.run.pack(&s.value)
	return s.packed.Put(string(s.key), slices.Clone(s.value))
}

// noteColumns learns what a piece means for the result's columns.
func (r *Result) noteColumns(p *piece) {
	r.schemaNumber(p.stored)
	if len(r.units) < 2 { // it only matters whether all are the same
		r.units[p.series.Unit] = true
	}
	r.noteApplied(p)
	scaling := r.scalingOf(p)
	for _, c := range scaling {
		r.scaled[c.Change.Scale.Field] = true
	}
	if p.stored.Counts && scaling == nil && r.Resample.Step == 0 {
		r.countTypes[p.stored.Fields[0].Type] = true
	} else {
		r.countTypes[0] = true
	}
}

func (r *Result) schemaNumber(schema *topology.Schema) int {
	s := &r.pieces
	if number, known := s.numbers[schema]; known {
		return number
	}
	number := slices.IndexFunc(s.schemas, func(known *topology.Schema) bool { return reflect.DeepEqual(known, schema) })
	if number < 0 {
		number, s.schemas = len(s.schemas), append(s.schemas, schema)
	}
	for _, label := range schema.Labels {
		if !slices.Contains(s.labels, label) {
			s.labels = append(slices.Clip(s.labels), label)
		}
	}
	if s.numbers == nil || len(s.numbers) > 2*len(s.schemas) { // each record of Kafka may bring its own copy
		s.numbers = map[*topology.Schema]int{}
	}
	s.numbers[schema] = number
	return number
}

func (s *sortedPieces) scalingNumber(scaling []*correction.Correction) int {
	var ids pack.Writer
	for _, c := range scaling {
		ids.Ints(int64(c.ID))
	}
	number, known := s.scalingNumbers[string(ids)]
	if !known {
		if s.scalingNumbers == nil {
			s.scalingNumbers = map[string]int{}
		}
		number, s.scalings = len(s.scalings), append(s.scalings, scaling)
		s.scalingNumbers[string(ids)] = number
	}
	return number
}

func (s *sortedPieces) evict() error {
	for _, reader := range s.readers {
		reader.cursor = nil
	}
	return s.packed.Evict()
}

// pieceReader goes through the pieces in order, a series at a time.
type pieceReader struct {
	result *Result
	// cursor is at key, or is nil if it has to be put there again.
	cursor *scratch.Cursor
	key    string
	series string
}

func (r *Result) newPieceReader() *pieceReader {
	reader := &pieceReader{result: r}
	r.pieces.readers = append(r.pieces.readers, reader)
	return reader
}

func (p *pieceReader) place() *scratch.Cursor {
	if p.cursor == nil {
		p.cursor = p.result.pieces.packed.Seek(p.key)
	}
	return p.cursor
}

// nextSeries reports whether there is one. Every piece of the one before must have been taken.
func (p *pieceReader) nextSeries() bool {
	c := p.place()
	if c.Valid() {
		p.series = c.Key()[:len(c.Key())-timeAndOrder]
	}
	return c.Valid()
}

// next returns the next piece of the series, under the result's labels, or nil.
func (p *pieceReader) next() *piece {
	c, result := p.place(), p.result
	if !c.Valid() || !strings.HasPrefix(c.Key(), p.series) {
		return nil
	}
	r := pack.Reader(c.Value())
	found := &piece{
		series: block.UnpackSeries(&r), window: result.windows.list[r.Int()], stored: result.pieces.schemas[r.Int()],
		from: r.Int64(), to: r.Int64(), shift: r.Int64(), order: r.Int(), applied: result.pieces.scalings[r.Int()], run: unpackRun(&r),
	}
	found.series = found.series.Relabel(found.stored, result.layout)
	p.key = c.Key() + "\x00"
	c.Next()
	return found
}

// eachSeries visits the series of the result in order, each with its plan. Visit must take all of the series' pieces.
func (r *Result) eachSeries(visit func(*pieceReader, *thinPlan) error) error {
	r.pieces.readers = nil
	pieces, ahead := r.newPieceReader(), r.newPieceReader()
	for pieces.nextSeries() {
		plan, err := r.planThinning(ahead)
		if err == nil {
			err = visit(pieces, plan)
		}
		if err = cmp.Or(r.pieces.packed.Err(), err); err != nil {
			return err
		}
	}
	return r.pieces.packed.Err()
}
