// Package blocktest makes random blocks for property tests, and compares them.
package blocktest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

// Schema returns counts, or fields of any types and shapes.
func Schema(random *rand.Rand) *topology.Schema {
	schema := &topology.Schema{Key: "id", Labels: []string{"axis", "run"}[:random.IntN(3)]}
	schema.Counts = random.IntN(5) == 0
	if schema.Counts {
		schema.Fields = []topology.Field{{Name: topology.CountsColumn, Type: topology.Int16, Unit: "V"}}
		return schema
	}
	shapes := [][]int{nil, nil, nil, {3}, {topology.AnyLength}, {2, 3}, {topology.AnyLength, 2}, {2, 1, 2}}
	for i := range 1 + random.IntN(4) {
		field := topology.Field{Name: fmt.Sprint("f", i), Type: topology.Int8 + topology.Type(random.IntN(int(topology.String))), Unit: "V"}
		if field.Type != topology.String {
			field.Shape = shapes[random.IntN(len(shapes))]
		}
		schema.Fields = append(schema.Fields, field)
	}
	return schema
}

// Block returns up to that many rows of any bit patterns, some of them null.
func Block(random *rand.Rand, schema *topology.Schema, mostRows int) *block.Block {
	text := func() string { return []string{"", "a", "é,\"\n"}[random.IntN(3)] }
	b := block.New(schema, block.Series{Key: fmt.Sprint("k", random.IntN(3)), Shot: text()})
	b.ShotInferred, b.Rows = b.Shot != "" && random.IntN(2) == 0, 1+random.IntN(mostRows)
	for range schema.Labels {
		b.Labels = append(b.Labels, text())
	}
	if schema.HasUnit() {
		b.Unit = text()
	}
	if schema.Counts {
		b.Slope, b.Intercept = random.NormFloat64(), float64(random.IntN(2))
	}
	if random.IntN(2) == 0 {
		b.StartNS, b.RateHz = random.Int64N(1<<62)-1<<61, []float64{1e6, 44100.5}[random.IntN(2)]
	}
	for len(b.Times) < b.Rows && !b.Even() {
		b.Times = append(b.Times, int64(random.Uint64()))
	}
	for i := range b.Columns {
		nullRate := []float64{0, 0, 0.3, 1}[random.IntN(4)]
		for column := &b.Columns[i]; column.Len() < b.Rows; {
			switch {
			case random.Float64() < nullRate:
				column.AppendNull()
			case column.Type == topology.String:
				column.AppendCell([]byte(text()))
			default:
				column.AppendCell(cell(random, &column.Field))
			}
		}
	}
	return b
}

func cell(random *rand.Rand, field *topology.Field) []byte {
	size := field.Width()
	if size == 0 {
		size = random.IntN(4) * field.Stride(0)
	}
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(random.Uint32())
		if field.Type == topology.Bool {
			data[i] &= 1
		}
	}
	return data
}

// Rows spells out everything about each sample, so that two blocks can be compared bit for bit.
func Rows(b *block.Block) []string {
	rows := make([]string, b.Rows)
	for row := range rows {
		var text strings.Builder
		fmt.Fprintf(&text, "%s %q %+v %d", b.Schema.Key, b.Schema.Labels, b.Series, b.Time(row))
		for i := range b.Columns {
			column := &b.Columns[i]
			fmt.Fprintf(&text, " %s %s %t %x", column.Name, column.TypeName(), column.Null(row), column.Cell(row))
		}
		rows[row] = text.String()
	}
	return rows
}

// Counts is the schema of Packed.
var Counts = &topology.Schema{Key: "k", Counts: true, Fields: []topology.Field{{Name: topology.CountsColumn, Type: topology.Int16}}}

// Packed returns counts a microsecond apart in one page, as a record holds them.
func Packed(key string, start int64, counts []int16) block.Chunk {
	page := block.Page{Rows: len(counts), Data: block.AppendPacked(nil, topology.Int16, block.Bytes(counts)), Packed: true}
	page.Least, page.Greatest = int64(slices.Min(counts)), int64(slices.Max(counts))
	head := &block.Block{Schema: Counts, Series: block.Series{Key: key, Slope: 1}, Rows: len(counts), StartNS: start, RateHz: 1e6}
	return block.Chunk{Block: head, Pages: []block.Page{page}}
}

// Noise returns counts that are at most 20 from zero.
func Noise(random *rand.Rand, length int) []int16 {
	counts := make([]int16, length)
	for i := range counts {
		counts[i] = int16(random.IntN(41) - 20)
	}
	return counts
}
