package parquet

import (
	"errors"
	"fmt"
	"hash/crc32"
	"reflect"
	"slices"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/ingestd/ingestd/internal/topology"
)

// CheckLayout checks that the footer describes the given fields, and every row group, as Writer does.
// No checksum covers that part of a footer, and parquet-go trusts it: one flipped bit there
// would decode a page into wrong values, or with a codec that allocates until the process dies.
func (r *Reader) CheckLayout(fields []topology.Field) (err error) {
	defer recoverAsError(&err)
	footer := r.file.Metadata()
	for _, field := range fields {
		want := schemaOf(&field)
		leaf, found := r.file.Schema().Lookup(pathOf(&field)...)
		at := slices.IndexFunc(footer.Schema[1:], func(node format.SchemaElement) bool { return sameNode(node, want[0]) })
		if !found || at < 0 || !slices.EqualFunc(footer.Schema[1+at:][:len(want)], want, sameNode) {
			return fmt.Errorf("its footer does not describe the column %s as %s", field.Name, field.TypeName())
		}
		for i := range footer.RowGroups {
			group := &footer.RowGroups[i]
			chunk := &group.Columns[leaf.ColumnIndex].MetaData
			rowsAgree := len(field.Shape) > 0 || chunk.NumValues == group.NumRows
			if chunk.Codec != format.Zstd || chunk.Type != physicalTypes[field.Type] || chunk.DictionaryPageOffset != 0 || !rowsAgree {
				return fmt.Errorf("its footer does not describe column %s of row group %d as ingestd writes it", field.Name, i)
			}
		}
	}
	return nil
}

// sameNode compares the parts of two schema nodes that decide how pages are decoded.
func sameNode(a, b format.SchemaElement) bool {
	return a.Name == b.Name && a.Type == b.Type && a.RepetitionType == b.RepetitionType && a.NumChildren == b.NumChildren &&
		reflect.DeepEqual(a.LogicalType.Value, b.LogicalType.Value)
}

// Verify checks the pages of a row group against their checksums and the footer, without decoding them.
func (r *Reader) Verify(group int) (err error) {
	defer recoverAsError(&err)
	described := &r.file.Metadata().RowGroups[group]
	start, memory := described.FileOffset, spareMemory.Get().(*readMemory)
	if described.TotalCompressedSize <= 2*GroupBytes {
		defer spareMemory.Put(memory)
	}
	buffer, err := r.readAt(memory, start, described.TotalCompressedSize)
	if err != nil {
		return fmt.Errorf("row group %d: %w", group, err)
	}
	for i := range described.Columns {
		chunk := &described.Columns[i].MetaData
		from := chunk.DataPageOffset
		if chunk.DictionaryPageOffset != 0 {
			from = chunk.DictionaryPageOffset
		}
		if err := verifyChunk(buffer[from-start:][:chunk.TotalCompressedSize], chunk); err != nil {
			return fmt.Errorf("column %s of row group %d: %w", chunk.PathInSchema[0], group, err)
		}
	}
	return nil
}

func verifyChunk(pages []byte, chunk *format.ColumnMetaData) error {
	var uncompressed, values int64
	for len(pages) > 0 {
		var header format.PageHeader
		source := new(thrift.CompactProtocol).NewReaderFromBytes(pages)
		if err := thrift.NewDecoder(source).Decode(&header); err != nil {
			return fmt.Errorf("a page's header is unreadable: %w", err)
		}
		end := source.BytesRead() + int(header.CompressedPageSize)
		if header.CompressedPageSize < 0 || end > len(pages) || int32(crc32.ChecksumIEEE(pages[source.BytesRead():end])) != header.CRC {
			return errPageChecksum
		}
		if header.Type == format.DataPage {
			if !hasEncodingsOf(&header.DataPageHeader.V, chunk) {
				return errHeaderDisagrees
			}
			values += int64(header.DataPageHeader.V.NumValues)
		}
		uncompressed += int64(source.BytesRead()) + int64(header.UncompressedPageSize)
		pages = pages[end:]
	}
	if uncompressed != chunk.TotalUncompressedSize || values != chunk.NumValues {
		return errHeaderDisagrees
	}
	return nil
}

var errPageChecksum = errors.New("a page fails its checksum")

// A page's checksum does not cover its header, so the header is held against the footer.
var errHeaderDisagrees = errors.New("a page's header disagrees with the footer")

// hasEncodingsOf relies on the order in which Writer lists a chunk's encodings: that of the levels, and then that of the values.
func hasEncodingsOf(page *format.DataPageHeader, chunk *format.ColumnMetaData) bool {
	levels, values := chunk.Encoding[0], chunk.Encoding[1]
	return page.DefinitionLevelEncoding == levels && page.RepetitionLevelEncoding == levels && page.Encoding == values
}
