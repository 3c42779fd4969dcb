package block

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow/go/v17/arrow/ipc"
	"github.com/apache/arrow/go/v17/arrow/memory"
	flatbuffers "github.com/google/flatbuffers/go"

	budget "github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/topology"
)

// Arrow's library allocates whatever a stream claims to need, and Go cannot recover from that.
// So other programs' streams reach it only through a checkedSource, and it allocates only within a memoryLimit.

const (
	dictionaryMessage = 2
	unionKind         = 14

	messageMetadataSlot, batchVariadicSlot = 12, 12
	mostMetadata, mostForeignFields        = 8 << 20, 4 * topology.MaxColumns
)

// checkedSource gives the library the messages of a stream, once the counts in each are known to be modest.
// The library copies what it needs of a message's body, which therefore lasts only until the next.
type checkedSource struct {
	source io.Reader
	memory *memoryLimit
	body   []byte
}

// Retain implements ipc.MessageReader.
func (v *checkedSource) Retain() {}

// Release implements ipc.MessageReader.
func (v *checkedSource) Release() {}

// Message implements ipc.MessageReader.
func (v *checkedSource) Message() (*ipc.Message, error) {
	prefix := make([]byte, 8)
	if _, err := io.ReadFull(v.source, prefix); err != nil {
		return nil, err
	}
	size := le.Uint32(prefix[4:])
	if le.Uint32(prefix) != continuation || size > mostMetadata {
		return nil, errors.New("not an Arrow IPC stream")
	} else if size == 0 {
		return nil, io.EOF
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(v.source, data); err != nil {
		return nil, io.ErrUnexpectedEOF
	}
	message := flatbuffers.Table{Bytes: data, Pos: flatbuffers.GetUOffsetT(data)}
	checkMessage(message)
	body, whole := v.readBody(int(message.GetInt64Slot(messageBodySlot, 0)))
	if !whole {
		return nil, io.ErrUnexpectedEOF
	}
	return ipc.NewMessage(memory.NewBufferBytes(data), memory.NewBufferBytes(body)), nil
}

// readBody does not copy that of a stream which is in memory.
func (v *checkedSource) readBody(size int) (body []byte, whole bool) {
	if held, inMemory := v.source.(*bytes.Buffer); inMemory {
		body = held.Next(size)
		return body, len(body) == size
	}
	v.memory.take(size)
	v.body = slices.Grow(v.body[:0], size)[:size]
	_, err := io.ReadFull(v.source, v.body)
	return v.body, err == nil
}

// checkMessage panics at a count that is too large to allocate for.
func checkMessage(message flatbuffers.Table) {
	var header flatbuffers.Table
	message.Union(&header, flatbuffers.UOffsetT(message.Offset(messageHeaderSlot)))
	r := schemaReader{textLeft: 2 * len(message.Bytes)}
	r.metadata(message, messageMetadataSlot)
	switch message.GetByteSlot(messageKindSlot, 0) {
	case schemaMessage:
		r.metadata(header, schemaMetadataSlot)
		fields := tables(header, schemaFieldsSlot, mostForeignFields)
		for i := 0; i < len(fields); i++ {
			r.text(fields[i], fieldNameSlot)
			r.metadata(fields[i], fieldMetadataSlot)
			if fields[i].GetByteSlot(fieldKindSlot, 0) == unionKind {
				panic("a column is a union")
			}
			fields = append(fields, tables(fields[i], fieldChildrenSlot, mostForeignFields-len(fields))...)
		}
	case dictionaryMessage:
		header.Pos = header.Indirect(header.Pos + flatbuffers.UOffsetT(header.Offset(secondSlot)))
		fallthrough
	case batchMessage:
		buffers := int64(len(structs(header, batchBuffersSlot)))
		if at := flatbuffers.UOffsetT(header.Offset(batchVariadicSlot)); at != 0 {
			for _, count := range View[int64](header.Bytes[header.Vector(at):][:8*header.VectorLen(at)]) {
				if count > buffers {
					panic("a column has more buffers than its batch")
				}
			}
		}
	}
}

// memoryLimit is the memory that one record batch may take.
type memoryLimit struct {
	memory.GoAllocator
	limit, used int
	// hasRoom, if set, is asked before more than granted is used.
	hasRoom func(bytes int) bool
	granted int
	// freed has a few buffers of the batches before, since the next is mostly of the same size.
	freed [][]byte
}

func (a *memoryLimit) take(size int) {
	a.used += size
	if size < 0 || size > a.limit || a.used > a.limit {
		panic(fmt.Sprintf("a record batch takes more than %d bytes, which is the limit: write smaller ones", a.limit))
	}
	if a.hasRoom != nil && a.used > a.granted {
		if a.granted = min(a.used+a.used/4, a.limit); !a.hasRoom(a.granted) {
			panic("there is no room for a record batch")
		}
	}
}

func (a *memoryLimit) Allocate(size int) []byte {
	a.take(size)
	at := slices.IndexFunc(a.freed, func(buffer []byte) bool { return len(buffer) == size })
	if at < 0 {
		budget.Expect(size)
		return a.GoAllocator.Allocate(size)
	}
	buffer := a.freed[at]
	a.freed = slices.Delete(a.freed, at, at+1)
	clear(buffer)
	return buffer
}

func (a *memoryLimit) Free(buffer []byte) {
	const mostFreed, largestFreed = 16, 1 << 20
	if len(buffer) <= largestFreed {
		a.freed = append(a.freed[max(len(a.freed)+1-mostFreed, 0):], buffer)
	}
}

func (a *memoryLimit) Reallocate(size int, old []byte) []byte {
	a.take(max(size-len(old), 0))
	return a.GoAllocator.Reallocate(size, old)
}
