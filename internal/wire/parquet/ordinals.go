package parquet

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// withoutOrdinals returns a view of a file whose row groups have no ordinals. Cold files of format version 1
// number their groups in 16 bits, which wrap after 32,767, and parquet-go refuses such a file as it stands.
func withoutOrdinals(source io.ReaderAt, size int64) (view io.ReaderAt, viewSize int64, needed bool) {
	const trailerSize = 8
	trailer := make([]byte, trailerSize)
	if _, err := source.ReadAt(trailer, size-trailerSize); err != nil {
		return nil, 0, false
	}
	start := size - trailerSize - int64(binary.LittleEndian.Uint32(trailer))
	if start < 0 {
		return nil, 0, false
	}
	encoded, footer := make([]byte, size-trailerSize-start), format.FileMetaData{}
	if _, err := source.ReadAt(encoded, start); err != nil {
		return nil, 0, false
	}
	if thrift.Unmarshal(new(thrift.CompactProtocol), encoded, &footer) != nil || len(footer.RowGroups) <= math.MaxInt16 {
		return nil, 0, false
	}
	for i := range footer.RowGroups {
		footer.RowGroups[i].Ordinal = 0
	}
	mended, err := thrift.Marshal(new(thrift.CompactProtocol), &footer)
	mended = append(binary.LittleEndian.AppendUint32(mended, uint32(len(mended))), magic...)
	return &newFooter{source, start, bytes.NewReader(mended)}, start + int64(len(mended)), err == nil
}

// newFooter is a file whose bytes from some offset on have been replaced.
type newFooter struct {
	pages  io.ReaderAt
	start  int64
	footer *bytes.Reader
}

// ReadAt is never asked for pages and footer at once.
func (f *newFooter) ReadAt(into []byte, at int64) (int, error) {
	if at < f.start {
		return f.pages.ReadAt(into, at)
	}
	return f.footer.ReadAt(into, at-f.start)
}
