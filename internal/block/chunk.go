package block

import (
	"slices"

	"github.com/ingestd/ingestd/internal/block/delta"
	"github.com/ingestd/ingestd/internal/topology"
)

// Page is consecutive counts of one series, none of them null, with their extremes.
type Page struct {
	Rows            int
	Least, Greatest int64
	// Data is the counts as the package delta packs them if Packed is set, and otherwise as a column holds them.
	Data   []byte
	Packed bool
}

// Chunk is a block in the form that it is stored in. Evenly spaced counts can stay in the pages that they
// were packed in when they arrived, and the block then has no columns.
type Chunk struct {
	*Block
	Pages []Page
}

// Unpack returns the chunk's samples. Whoever made the chunk has checked its pages.
func (c Chunk) Unpack() *Block {
	if c.Pages == nil {
		return c.Block
	}
	field := c.Schema.Fields[0]
	counts := make([]byte, 0, c.Rows*field.Type.Size())
	for i := range c.Pages {
		var err error
		if counts, err = c.Pages[i].AppendCounts(counts, field.Type); err != nil {
			panic(err)
		}
	}
	b := *c.Block
	b.Columns = []Column{{Field: field, Data: counts}}
	return &b
}

// Slice returns rows [from, to). Only a part of a chunk has to be unpacked.
func (c Chunk) Slice(from, to int) Chunk {
	if from == 0 && to == c.Rows {
		return Chunk{new(*c.Block), c.Pages}
	}
	return Chunk{Block: c.Unpack().Slice(from, to)}
}

// AppendCounts appends the page's counts, which are of that type, to a column's data.
func (p *Page) AppendCounts(dst []byte, t topology.Type) (_ []byte, err error) {
	if !p.Packed {
		return append(dst, p.Data...), nil
	}
	start, size := len(dst), p.Rows*t.Size()
	dst = slices.Grow(dst, size)[:start+size]
	if t.Size() == 2 { // a sign makes no difference to the bits that are unpacked
		return dst, delta.Unpack(View[int16](dst[start:]), p.Data)
	}
	return dst, delta.Unpack(View[int32](dst[start:]), p.Data)
}

// Packable reports whether counts of that type can be kept in pages.
func Packable(t topology.Type) bool {
	return t == topology.Int16 || t == topology.Uint16 || t == topology.Int32 || t == topology.Uint32
}

// AppendPacked appends the packed form of counts of a packable type.
func AppendPacked(dst []byte, t topology.Type, counts []byte) []byte {
	switch t {
	case topology.Int16:
		return delta.Append(dst, View[int16](counts))
	case topology.Uint16:
		return delta.Append(dst, View[uint16](counts))
	default:
		return delta.Append(dst, View[int32](counts))
	}
}

// Extremes returns the least and the greatest of one or more counts of a packable type.
func Extremes(t topology.Type, counts []byte) (least, greatest int64) {
	switch t {
	case topology.Int16:
		return extremes(View[int16](counts))
	case topology.Uint16:
		return extremes(View[uint16](counts))
	case topology.Int32:
		return extremes(View[int32](counts))
	default:
		return extremes(View[uint32](counts))
	}
}

func extremes[T delta.Integer](counts []T) (int64, int64) {
	least, greatest := delta.Extremes(counts)
	return int64(least), int64(greatest)
}

// FindCount returns the first row that has a count, among counts of a packable type, or -1.
func FindCount(t topology.Type, counts []byte, count int64) int {
	if t.Size() == 2 {
		return delta.Index(View[int16](counts), int16(count))
	}
	return delta.Index(View[int32](counts), int32(count))
}
