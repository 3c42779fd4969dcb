package block

import (
	"github.com/ingestd/ingestd/internal/topology"
)

// The tables of a stream, each by its size and the offsets of its members in the order of Arrow's definitions.
var (
	schemaVtables, batchVtables vtables

	messageTable      = schemaVtables.add(20, 16, 18, 4, 8)
	schemaTable       = schemaVtables.add(12, 0, 4, 8)
	fieldTable        = schemaVtables.add(20, 4, 16, 17, 8, 0, 12)
	fieldWithUnit     = schemaVtables.add(24, 4, 16, 17, 8, 0, 12, 20)
	pairTable         = schemaVtables.add(12, 4, 8)
	singleTable       = schemaVtables.add(8, 4)
	batchMessageTable = batchVtables.add(20, 16, 18, 4, 8)
	batchTable        = batchVtables.add(20, 8, 4, 16)
)

// AppendArrow appends the block to dst as one Arrow IPC stream. The key's text is not part of it.
func (b *Block) AppendArrow(dst []byte) []byte {
	f := flat{data: dst}
	b.appendSchema(&f)
	b.appendBatch(&f)
	return f.data
}

// Encoder is AppendArrow for the blocks of one series within one shot. A slow series
// mostly has blocks of one length, whose streams are the same up to their samples.
type Encoder struct {
	start            []byte
	schemaSize, rows int
	used             bool
}

// Append appends a block to dst.
func (e *Encoder) Append(dst []byte, b *Block) []byte {
	plain := !b.Even()
	for i := range b.Columns {
		column := &b.Columns[i]
		plain = plain && len(column.Nulls) == 0 && column.Width() > 0 && column.Type != topology.Bool
	}
	if !plain {
		return b.AppendArrow(dst)
	}
	if !e.used { // a series of a request mostly has one block, so nothing is kept yet
		e.used = true
		return b.AppendArrow(dst)
	}
	if e.rows != b.Rows {
		f := flat{data: append(dst, e.start[:e.schemaSize]...)}
		if e.schemaSize == 0 {
			b.appendSchema(&f)
			e.schemaSize = len(f.data) - len(dst)
		}
		samples := b.appendBatch(&f)
		e.rows, e.start = b.Rows, append(e.start[:0], f.data[len(dst):samples]...)
		return f.data
	}
	f := flat{data: append(append(dst, e.start...), Bytes(b.Times)...), base: len(dst)}
	for i := range b.Columns {
		f.data = append(f.data, b.Columns[i].Data...)
		f.reserve(0, 8, 0)
	}
	return le.AppendUint64(f.data, continuation)
}

// beginMessage returns the message's table, whose header is referred to from 4 and whose body's length is at 8.
func (f *flat) beginMessage(kind byte, shared vtables, l layout) int {
	f.data = le.AppendUint64(f.data, continuation)
	message := f.table(f.begin(shared), l, 8)
	f.data[message+16], f.data[message+18] = metadataVersion, kind
	return message
}

func (f *flat) endMessage() { f.put32(f.base-4, f.reserve(0, 8, 0)-f.base) }

func (b *Block) timeColumns() int {
	if b.Even() {
		return 0
	}
	return 1
}

func (b *Block) appendSchema(f *flat) {
	schema := f.table(f.beginMessage(schemaMessage, schemaVtables, messageTable)+4, schemaTable, 4)
	fields := f.vector(schema+4, b.timeColumns()+len(b.Columns), 4)
	if !b.Even() {
		f.field(fields, &timeField, timeField.Name, "", 0)
	}
	for i := range b.Columns {
		field, unit := &b.Columns[i].Field, b.Columns[i].Unit
		if b.Schema.HasUnit() {
			unit = b.Unit
		}
		f.field(fields+4*(b.timeColumns()+i), field, field.Name, unit, 0)
	}
	b.appendArrowMetadata(f, schema+8)
	f.endMessage()
}

// field adds a field from one of its dimensions inwards.
func (f *flat) field(from int, field *topology.Field, name, unit string, dimension int) {
	l, t, children := fieldTable, scalarTypes[field.Type], 0
	if unit != "" {
		l = fieldWithUnit
	}
	if dimension < len(field.Shape) {
		t, children = (arrowType{kind: fixedListKind, number: field.Shape[dimension]}), 1
		if t.number == topology.AnyLength {
			t = arrowType{kind: listKind}
		}
	}
	at := f.table(from, l, 4)
	f.data[at+17] = t.kind
	if name != topology.TimeColumn {
		f.data[at+16] = 1 // nullable
	}
	f.text(at+4, "", name)
	if t.signed {
		f.put64(f.table(at+8, pairTable, 4)+4, t.number|1<<32)
	} else {
		f.put32(f.table(at+8, singleTable, 4)+4, t.number)
	}
	if child := f.vector(at+12, children, 4); children > 0 {
		f.field(child, field, "item", "", dimension+1)
	}
	if unit != "" {
		f.entry(f.vector(at+20, 1, 4), &MetadataEntry{"", unitKey, unit})
	}
}

func (f *flat) entry(from int, entry *MetadataEntry) {
	at := f.table(from, pairTable, 4)
	f.text(at+4, entry.Prefix, entry.Key)
	f.text(at+8, "", entry.Value)
}

func (b *Block) appendArrowMetadata(f *flat, from int) {
	entries := b.AppendMetadata(make(Metadata, 0, 16))
	items := f.vector(from, len(entries), 4)
	for i := range entries {
		f.entry(items+4*i, &entries[i])
	}
}

// body appends a record batch's buffers, and fills in their descriptions, which come before them.
type body struct {
	*flat
	start, nextNode, nextBuffer int
}

// appendBatch ends the stream, and returns where its samples start.
func (b *Block) appendBatch(f *flat) int {
	nodes, buffers := b.timeColumns(), 2*b.timeColumns()
	for i := range b.Columns {
		column := &b.Columns[i]
		nodes, buffers = nodes+1+len(column.Shape), buffers+2+len(column.Shape)
		if column.Width() == 0 {
			buffers++
		}
	}
	message := f.beginMessage(batchMessage, batchVtables, batchMessageTable)
	batch := f.table(message+4, batchTable, 8)
	f.put64(batch+8, b.Rows)
	out := body{flat: f, nextNode: f.vector(batch+4, nodes, 16), nextBuffer: f.vector(batch+16, buffers, 16)}
	f.endMessage()

	out.start = len(f.data)
	if !b.Even() {
		out.node(b.Rows, nil)
		out.buffer(Bytes(b.Times))
	}
	for i := range b.Columns {
		out.column(&b.Columns[i], b.Rows)
	}
	f.put64(message+8, len(f.data)-out.start)
	f.data = le.AppendUint64(f.data, continuation) // a message of no length ends the stream
	return out.start
}

func (o *body) column(c *Column, length int) {
	nulls := c.Nulls
	for _, size := range c.Shape {
		o.node(length, nulls)
		nulls = nil
		if size != topology.AnyLength {
			length *= size
			continue
		}
		offsets := rebase(c.Offsets, c.Stride(0))
		o.buffer(Bytes(offsets))
		length = int(offsets[length])
	}
	o.node(length, nulls)
	values := c.Values()
	switch c.Type {
	case topology.String:
		o.buffer(Bytes(rebase(c.Offsets, 1)))
	case topology.Bool:
		values = PackBits(values)
	}
	o.buffer(values)
}

// node describes an array, and adds its validity bitmap.
func (o *body) node(length int, nulls []bool) {
	valid, count := validity(nulls)
	o.put64(o.nextNode, length)
	o.put64(o.nextNode+8, count)
	o.nextNode += 16
	o.buffer(valid)
}

func (o *body) buffer(data []byte) {
	o.put64(o.nextBuffer, len(o.data)-o.start)
	o.put64(o.nextBuffer+8, len(data))
	o.nextBuffer += 16
	o.data = append(o.data, data...)
	o.reserve(0, 8, 0)
}

// validity returns Arrow's bitmap of the rows that have a value, and the count of those that have none.
func validity(nulls []bool) (valid []byte, count int) {
	if len(nulls) == 0 {
		return nil, 0
	}
	valid = make([]byte, (len(nulls)+7)/8)
	for row, null := range nulls {
		if null {
			count++
		} else {
			valid[row/8] |= 1 << (row % 8)
		}
	}
	return valid, count
}
