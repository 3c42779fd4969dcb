package block

import (
	"bytes"
	"errors"
	"io"
	"slices"

	flatbuffers "github.com/google/flatbuffers/go"
)

// An Arrow file is described by its footer. What precedes that is a valid stream only as some writers lay it out. So the file is
// read as the stream that its footer lists, which puts it under the same checks and limits as any other.

const arrowFileMagic = "ARROW1"

// Slots of the Footer table in Arrow's File.fbs, and the size of its Block.
const (
	footerVersionSlot, footerSchemaSlot, footerDictionariesSlot, footerBatchesSlot = 4, 6, 8, 10

	footerBlockSize = 24
)

// arrowFile is a source that can be read from its end.
type arrowFile interface {
	io.ReaderAt
	Size() int64
}

// streamOfFile may panic.
func streamOfFile(file arrowFile) (io.Reader, error) {
	end := make([]byte, 4+len(arrowFileMagic))
	if _, err := file.ReadAt(end, file.Size()-int64(len(end))); err != nil || string(end[4:]) != arrowFileMagic {
		return nil, errors.New("the file has no footer, so it was cut short or is still being written")
	}
	size := int64(le.Uint32(end))
	if size > mostMetadata || size > file.Size()-int64(len(end)) {
		return nil, errors.New("the file's footer is too large")
	}
	data := make([]byte, size)
	if _, err := file.ReadAt(data, file.Size()-int64(len(end))-size); err != nil {
		return nil, err
	}
	footer := flatbuffers.Table{Bytes: data, Pos: flatbuffers.GetUOffsetT(data)}
	parts, left := []io.Reader{bytes.NewReader(schemaMessageOf(footer))}, file.Size()
	for _, slot := range []flatbuffers.VOffsetT{footerDictionariesSlot, footerBatchesSlot} {
		at := flatbuffers.UOffsetT(footer.Offset(slot))
		if at == 0 {
			continue
		}
		for listed := range slices.Chunk(data[footer.Vector(at):][:footerBlockSize*footer.VectorLen(at)], footerBlockSize) {
			offset, length := int64(le.Uint64(listed)), int64(le.Uint32(listed[8:]))+int64(le.Uint64(listed[16:]))
			// A footer that listed one batch many times would make a small file endless.
			if left -= length; offset < 0 || length <= 0 || left < 0 || offset > file.Size()-length {
				return nil, errors.New("the file's footer lists more than the file has")
			}
			parts = append(parts, io.NewSectionReader(file, offset, length))
		}
	}
	return io.MultiReader(parts...), nil
}

// schemaMessageOf returns the first message of a stream: a Message table, followed by the footer, into which it points.
func schemaMessageOf(footer flatbuffers.Table) []byte {
	const vtableAt, tableAt, headerAt, versionAt, kindAt, footerAt = 4, 16, 20, 24, 26, 32
	if footer.Offset(footerSchemaSlot) == 0 {
		panic("the file's footer has no schema")
	}
	message := make([]byte, footerAt, footerAt+len(footer.Bytes)+8)
	le.PutUint32(message, tableAt)
	for i, entry := range []uint16{10, 12, versionAt - tableAt, kindAt - tableAt, headerAt - tableAt} { // the first two are the vtable's size and the table's
		le.PutUint16(message[vtableAt+2*i:], entry)
	}
	le.PutUint32(message[tableAt:], tableAt-vtableAt)
	le.PutUint32(message[headerAt:], footerAt-headerAt+uint32(footer.Indirect(footer.Pos+flatbuffers.UOffsetT(footer.Offset(footerSchemaSlot)))))
	le.PutUint16(message[versionAt:], uint16(footer.GetInt16Slot(footerVersionSlot, 0)))
	message[kindAt] = schemaMessage
	message = append(append(message, footer.Bytes...), make([]byte, -len(footer.Bytes)&7)...)
	return append(le.AppendUint32(le.AppendUint32(nil, continuation), uint32(len(message))), message...)
}
