package block

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/ingestd/ingestd/internal/topology"
)

// Slots of the flatbuffer tables in Arrow's Message.fbs and Schema.fbs.
const (
	firstSlot, secondSlot = 4, 6

	messageKindSlot, messageHeaderSlot, messageBodySlot = 6, 8, 10

	batchRowsSlot, batchNodesSlot, batchBuffersSlot, batchCodecSlot = 4, 6, 8, 10
)

var (
	errNotABlock   = errors.New("not an Arrow IPC stream of one schema and one uncompressed record batch")
	errShortColumn = errors.New("a column has fewer values than the record has rows")
)

// Decoder reads streams like those of AppendArrow. Short blocks mostly repeat the schema before them, which it remembers.
type Decoder struct {
	// KeyName names the key's column, unless a stream does.
	KeyName string

	message []byte
	header  *header
}

// Decode returns a block that shares the stream's memory. Any other bytes are an error, never a crash.
func (d *Decoder) Decode(key string, stream []byte) (b *Block, err error) {
	defer func() {
		if cause := recover(); cause != nil { // an offset that leads out of the stream
			b, err = nil, fmt.Errorf("malformed Arrow stream: %v", cause)
		}
	}()
	schema, _, stream, ok := nextMessage(stream, schemaMessage)
	if !ok {
		return nil, errNotABlock
	}
	batch, data, stream, ok := nextMessage(stream, batchMessage)
	if !ok || batch.Offset(batchCodecSlot) != 0 || len(stream) > 8 {
		return nil, errNotABlock
	}
	if !bytes.Equal(schema.Bytes, d.message) {
		read, err := readHeader(schema, d.KeyName)
		if err != nil {
			return nil, err
		}
		d.header, d.message = read, append(d.message[:0], schema.Bytes...)
	}
	b = new(d.header.Block)
	b.Key, b.Rows = key, int(batch.GetInt64Slot(batchRowsSlot, 0))
	if b.Rows < 1 || b.Rows > 8*len(data) {
		return nil, errors.New("the record batch has no rows, or more than it has data for")
	}
	if err := b.CheckTimes(d.header.timeAt >= 0); err != nil {
		return nil, err
	}
	return b, b.readColumns(d.header, &arrays{structs(batch, batchNodesSlot), structs(batch, batchBuffersSlot), data})
}

func nextMessage(stream []byte, kind byte) (header flatbuffers.Table, body, rest []byte, ok bool) {
	if len(stream) < 8 || le.Uint32(stream) != continuation {
		return header, nil, nil, false
	}
	size, stream := int(le.Uint32(stream[4:])), stream[8:]
	if size > len(stream) {
		return header, nil, nil, false
	}
	message := flatbuffers.Table{Bytes: stream[:size:size], Pos: flatbuffers.GetUOffsetT(stream)}
	length := message.GetInt64Slot(messageBodySlot, 0)
	if message.GetByteSlot(messageKindSlot, 0) != kind || length < 0 || length > int64(len(stream)-size) {
		return header, nil, nil, false
	}
	message.Union(&header, flatbuffers.UOffsetT(message.Offset(messageHeaderSlot)))
	return header, slices.Clip(stream[size:][:length]), stream[size+int(length):], true
}

// structs returns a vector of nodes or of buffers, two numbers each.
func structs(table flatbuffers.Table, slot flatbuffers.VOffsetT) []int64 {
	at := flatbuffers.UOffsetT(table.Offset(slot))
	if at == 0 {
		return nil
	}
	return View[int64](table.Bytes[table.Vector(at):][:16*table.VectorLen(at)])
}

// arrays is what is left to read of a record batch.
type arrays struct {
	nodes, buffers []int64
	data           []byte
}

func (a *arrays) buffer() []byte {
	buffer := slices.Clip(a.data[a.buffers[0]:][:a.buffers[1]])
	a.buffers = a.buffers[2:]
	return buffer
}

// node returns the next array's length, and its validity bitmap if it has nulls.
func (a *arrays) node() (length int, valid []byte) {
	length, nulls := int(a.nodes[0]), a.nodes[1]
	a.nodes, valid = a.nodes[2:], a.buffer()
	if nulls == 0 {
		valid = nil
	}
	return length, valid
}

func (b *Block) readColumns(h *header, source *arrays) error {
	b.Columns = make([]Column, 0, len(b.Schema.Fields))
	size := 0
	for i := range h.fields {
		column, err := source.column(&h.fields[i], b.Rows)
		size += len(column.Data) + len(column.Nulls) + len(column.Offsets)
		switch {
		case err != nil:
			return err
		case size > 16*len(source.data): // columns may share their buffers
			return errNotABlock
		case i != h.timeAt:
			b.Columns = append(b.Columns, column)
		case column.HasNulls():
			return errors.New("a time is null")
		default:
			b.Times = View[int64](column.Data)
		}
	}
	return nil
}

func (a *arrays) column(field *topology.Field, rows int) (Column, error) {
	c := Column{Field: *field}
	length, valid := a.node()
	if length != rows {
		return c, errShortColumn
	}
	var offsets []int32
	if field.Width() == 0 {
		offsets = View[int32](a.buffer())[:rows+1]
	}
	for range field.Shape {
		length, _ = a.node()
	}
	c.Data = a.buffer()
	if field.Type == topology.Bool {
		c.Data = UnpackBits(c.Data, length)
	}
	if width := field.Width(); width > 0 && rows > len(c.Data)/width {
		return c, errShortColumn
	} else if width > 0 {
		c.Data = c.Data[:rows*width]
	}
	itemSize := 1
	if len(field.Shape) > 0 {
		itemSize = field.Stride(0)
	}
	for row, offset := range offsets {
		at := int(offset) * itemSize
		if at < 0 || at > len(c.Data) || row > 0 && at < int(c.Offsets[row-1]) {
			return c, errShortColumn
		}
		c.Offsets = append(c.Offsets, int32(at))
	}
	if valid != nil {
		c.Nulls = make([]bool, rows)
		for row := range c.Nulls {
			c.Nulls[row] = valid[row/8]>>(row%8)&1 == 0
		}
	}
	return c, nil
}
