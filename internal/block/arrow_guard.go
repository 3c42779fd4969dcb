package block

import (
	"encoding/binary"
	"errors"

	"github.com/apache/arrow/go/v17/arrow/memory"
	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/ingestd/ingestd/internal/topology"
)

// Arrow's reader allocates whatever lengths a stream claims and follows its
// offsets without end. Running out of memory or stack cannot be recovered from,
// so one poison record would stop the daemon at every start. This file checks
// the claims first; it may panic, which FromArrow turns into an error.

// Slots of the flatbuffer tables in Arrow's Message.fbs and Schema.fbs.
const (
	messageKindSlot     = 6
	messageHeaderSlot   = 8
	messageBodySlot     = 10
	schemaFieldsSlot    = 6
	schemaMetadataSlot  = 8
	fieldNameSlot       = 4
	fieldTypeKindSlot   = 8
	fieldDictionarySlot = 12
	fieldChildrenSlot   = 14
	fieldMetadataSlot   = 16
	batchCodecSlot      = 10

	schemaMessage = 1
	batchMessage  = 3
	continuation  = 0xFFFFFFFF
)

// The members of Schema.fbs's Type union that a block can hold.
var blockTypeKinds = map[byte]bool{2: true, 3: true, 5: true, 6: true, 10: true, 12: true, 16: true}

var errNotABlock = errors.New("not an Arrow IPC stream of one schema and one uncompressed record batch")

func checkStream(stream []byte) error {
	schema, stream, ok := nextMessage(stream, schemaMessage)
	if !ok {
		return errNotABlock
	}
	batch, stream, ok := nextMessage(stream, batchMessage)
	if !ok || batch.Offset(batchCodecSlot) != 0 || len(stream) > 8 {
		return errNotABlock
	}
	// Entries may share their text, so its total is bounded apart from their count.
	textLeft := 2 * len(schema.Bytes)
	if !checkMetadata(schema, schemaMetadataSlot, &textLeft) ||
		!checkFields(schema, schemaFieldsSlot, 0, &textLeft) {
		return errNotABlock
	}
	return nil
}

func nextMessage(stream []byte, kind byte) (header flatbuffers.Table, rest []byte, ok bool) {
	if len(stream) < 8 || binary.LittleEndian.Uint32(stream) != continuation {
		return header, nil, false
	}
	size, stream := int(binary.LittleEndian.Uint32(stream[4:])), stream[8:]
	if size > len(stream) {
		return header, nil, false
	}
	message := flatbuffers.Table{Bytes: stream[:size:size], Pos: flatbuffers.GetUOffsetT(stream)}
	body := message.GetInt64Slot(messageBodySlot, 0)
	if message.GetByteSlot(messageKindSlot, 0) != kind || body < 0 || body > int64(len(stream)-size) {
		return header, nil, false
	}
	message.Union(&header, flatbuffers.UOffsetT(message.Offset(messageHeaderSlot)))
	return header, stream[size+int(body):], true
}

func checkFields(parent flatbuffers.Table, slot flatbuffers.VOffsetT, depth int, textLeft *int) bool {
	most := 1
	if depth == 0 {
		most += topology.MaxColumns
	}
	return eachTable(parent, slot, most, func(field flatbuffers.Table) bool {
		return depth <= topology.MaxDimensions &&
			blockTypeKinds[field.GetByteSlot(fieldTypeKindSlot, 0)] &&
			field.Offset(fieldDictionarySlot) == 0 &&
			checkText(field, fieldNameSlot, textLeft) &&
			checkMetadata(field, fieldMetadataSlot, textLeft) &&
			checkFields(field, fieldChildrenSlot, depth+1, textLeft)
	})
}

func checkMetadata(parent flatbuffers.Table, slot flatbuffers.VOffsetT, textLeft *int) bool {
	const keySlot, valueSlot = 4, 6
	return eachTable(parent, slot, 2*topology.MaxColumns, func(entry flatbuffers.Table) bool {
		return checkText(entry, keySlot, textLeft) && checkText(entry, valueSlot, textLeft)
	})
}

func checkText(table flatbuffers.Table, slot flatbuffers.VOffsetT, textLeft *int) bool {
	*textLeft--
	if at := flatbuffers.UOffsetT(table.Offset(slot)); at != 0 {
		*textLeft -= table.VectorLen(at)
	}
	return *textLeft >= 0
}

func eachTable(parent flatbuffers.Table, slot flatbuffers.VOffsetT, most int, check func(flatbuffers.Table) bool) bool {
	at := flatbuffers.UOffsetT(parent.Offset(slot))
	if at == 0 {
		return true
	}
	count := parent.VectorLen(at)
	for i := 0; i < count; i++ {
		position := parent.Indirect(parent.Vector(at) + flatbuffers.UOffsetT(4*i))
		if count > most || !check(flatbuffers.Table{Bytes: parent.Bytes, Pos: position}) {
			return false
		}
	}
	return true
}

// boundedAllocator panics once a stream has asked for more than its size can explain.
type boundedAllocator struct {
	memory.GoAllocator
	left int
}

func newBoundedAllocator(streamSize int) *boundedAllocator {
	// The body is read whole, then copied buffer by buffer, each padded to 64 bytes.
	return &boundedAllocator{left: 8*streamSize + 4096}
}

func (a *boundedAllocator) Allocate(size int) []byte {
	if size < 0 || size > a.left {
		panic("a buffer is larger than the stream")
	}
	a.left -= size
	return a.GoAllocator.Allocate(size)
}

func (a *boundedAllocator) Reallocate(size int, old []byte) []byte {
	grown := a.Allocate(size)
	copy(grown, old)
	return grown
}
