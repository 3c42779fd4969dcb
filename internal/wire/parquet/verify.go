package parquet

import (
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// Verify checks the pages of a row group against their checksums and the footer, without decoding them.
// It works in the buffer that it is given, and returns it for the next call.
func (r *Reader) Verify(group int, buffer []byte) (_ []byte, err error) {
	defer survive(&err)
	described := &r.file.Metadata().RowGroups[group]
	start, size := described.FileOffset, described.TotalCompressedSize
	if start < 0 || size < 0 || size > r.size-start {
		return buffer, fmt.Errorf("row group %d lies outside the file", group)
	}
	buffer = slices.Grow(buffer[:0], int(size))[:size]
	if _, err := r.source.ReadAt(buffer, start); err != nil {
		return buffer, err
	}
	for i := range described.Columns {
		chunk := &described.Columns[i].MetaData
		from := chunk.DataPageOffset
		if chunk.DictionaryPageOffset != 0 {
			from = chunk.DictionaryPageOffset
		}
		if err := verifyChunk(buffer[from-start:][:chunk.TotalCompressedSize], chunk); err != nil {
			return buffer, fmt.Errorf("column %s of row group %d: %w", chunk.PathInSchema[0], group, err)
		}
	}
	return buffer, nil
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
			return errors.New("a page fails its checksum")
		}
		if data := header.DataPageHeader.V; header.Type == format.DataPage && slices.Contains(chunk.Encoding, data.Encoding) {
			values += int64(data.NumValues)
		}
		pages, uncompressed = pages[end:], uncompressed+int64(source.BytesRead())+int64(header.UncompressedPageSize)
	}
	if uncompressed != chunk.TotalUncompressedSize || values != chunk.NumValues {
		return errors.New("a page's header disagrees with the footer")
	}
	return nil
}
