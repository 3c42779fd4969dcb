package parquet

import (
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

// Parquet's page index lies before the footer, and says where each page is and what its extremes are. The format has
// no checksum for it, so the footer's metadata gives its offset, its size and its CRC-32.
const pageIndexKey, pageIndexPattern = "ingestd.page_index", "%d %d %d"

// mostPagedRows is far above what a row group of pages has. A reader makes room for as many as the footer claims.
const mostPagedRows = 16 << 20

// StoredPage is a page of counts without its data, and where that is.
type StoredPage struct {
	block.Page
	// Row is the page's first among those of its row group.
	Row    int
	Offset int64
	Size   int
}

// chunkIndex is the page index of one column chunk.
type chunkIndex struct {
	group, column int
	extremes      format.ColumnIndex
	places        format.OffsetIndex
}

func (c *chunkIndex) add(offset, end int64, row int, least, greatest []byte) {
	c.places.PageLocations = append(c.places.PageLocations,
		format.PageLocation{Offset: offset, CompressedPageSize: int32(end - offset), FirstRowIndex: int64(row)})
	e := &c.extremes
	e.NullPages, e.NullCounts = append(e.NullPages, false), append(e.NullCounts, 0)
	e.MinValues, e.MaxValues = append(e.MinValues, least), append(e.MaxValues, greatest)
}

// writePageIndex writes all extremes and then all places, as the format recommends.
func (w *Writer) writePageIndex() {
	if len(w.indexes) == 0 {
		return
	}
	var region []byte
	add := func(value any) (offset int64, size int32) {
		encoded, err := thrift.Marshal(new(thrift.CompactProtocol), value)
		w.fail(err)
		region = append(region, encoded...)
		return w.size + int64(len(region)-len(encoded)), int32(len(encoded))
	}
	for _, index := range w.indexes {
		chunk := &w.footer.RowGroups[index.group].Columns[index.column]
		chunk.ColumnIndexOffset, chunk.ColumnIndexLength = add(&index.extremes)
	}
	for _, index := range w.indexes {
		chunk := &w.footer.RowGroups[index.group].Columns[index.column]
		chunk.OffsetIndexOffset, chunk.OffsetIndexLength = add(&index.places)
	}
	w.footer.KeyValueMetadata = append(w.footer.KeyValueMetadata,
		format.KeyValue{Key: pageIndexKey, Value: fmt.Sprintf(pageIndexPattern, w.size, len(region), crc32.ChecksumIEEE(region))})
	w.write(region)
}

var errPageIndex = errors.New("its page index fails its checksum, or disagrees with the footer")

func (r *Reader) loadPageIndex() error {
	if r.pageIndex != nil {
		return nil
	}
	var size int64
	var checksum uint32
	_, err := fmt.Sscanf(r.Metadata(pageIndexKey), pageIndexPattern, &r.pageIndexAt, &size, &checksum)
	if err != nil || r.pageIndexAt < 0 || size < 0 || size > r.size-r.pageIndexAt {
		return errPageIndex
	}
	region := make([]byte, size)
	if _, err := r.source.ReadAt(region, r.pageIndexAt); err != nil {
		return err
	} else if crc32.ChecksumIEEE(region) != checksum {
		return errPageIndex
	}
	r.pageIndex = region
	return nil
}

// Pages returns the pages of the counts in a row group that WritePagedGroup wrote, and none for any other row group.
func (r *Reader) Pages(group int, counts topology.Field) (pages []StoredPage, err error) {
	defer recoverAsError(&err)
	leaf, _ := r.file.Schema().Lookup(counts.Name)
	columns := r.file.Metadata().RowGroups[group].Columns
	times, chunk := &columns[0], &columns[leaf.ColumnIndex]
	if chunk.OffsetIndexOffset == 0 && times.OffsetIndexOffset == 0 {
		return nil, nil
	}
	var index chunkIndex
	decode := func(offset int64, size int32, into any) error {
		return thrift.Unmarshal(new(thrift.CompactProtocol), r.pageIndex[offset-r.pageIndexAt:][:size], into)
	}
	if err := r.loadPageIndex(); err != nil {
		return nil, err
	}
	// No checksum covers the footer's pointers, and another group's extremes would hide a spike from a plot.
	// So those must follow the extremes of this group's times, and the places must start at this group's first page.
	if chunk.ColumnIndexOffset != times.ColumnIndexOffset+int64(times.ColumnIndexLength) ||
		decode(chunk.ColumnIndexOffset, chunk.ColumnIndexLength, &index.extremes) != nil ||
		decode(chunk.OffsetIndexOffset, chunk.OffsetIndexLength, &index.places) != nil ||
		index.places.PageLocations[0].Offset != chunk.MetaData.DataPageOffset {
		return nil, errPageIndex
	}
	pages = make([]StoredPage, len(index.places.PageLocations))
	for i, end := len(pages)-1, int(chunk.MetaData.NumValues); i >= 0; i, end = i-1, pages[i].Row {
		place := &index.places.PageLocations[i]
		if end <= int(place.FirstRowIndex) || end > mostPagedRows {
			return nil, errPageIndex
		}
		pages[i] = StoredPage{Row: int(place.FirstRowIndex), Offset: place.Offset, Size: int(place.CompressedPageSize), Page: block.Page{
			Rows: end - int(place.FirstRowIndex), Packed: true,
			Least: fromStatistic(index.extremes.MinValues[i], counts.Type), Greatest: fromStatistic(index.extremes.MaxValues[i], counts.Type),
		}}
	}
	return pages, nil
}
