package parquet

import (
	"io"
	"math"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// withoutOrdinals returns a view of a file whose row groups have no ordinals. Cold files of format version 1
// number their groups in 16 bits, which wrap after 32,767, and parquet-go refuses such a file as it stands.
func withoutOrdinals(source io.ReaderAt, size int64) (view io.ReaderAt, viewSize int64, needed bool) {
	encoded, start, err := readFooter(nil, source, size)
	if err != nil {
		return nil, 0, false
	}
	var footer format.FileMetaData
	if thrift.Unmarshal(new(thrift.CompactProtocol), encoded, &footer) != nil || len(footer.RowGroups) <= math.MaxInt16 {
		return nil, 0, false
	}
	for i := range footer.RowGroups {
		footer.RowGroups[i].Ordinal = 0
	}
	mended, err := thrift.Marshal(new(thrift.CompactProtocol), &footer)
	view, viewSize = withFooter(source, start, mended)
	return view, viewSize, err == nil
}
