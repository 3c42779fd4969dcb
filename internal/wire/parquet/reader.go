package parquet

import (
	"bytes"
	"fmt"
	"io"

	parquetgo "github.com/parquet-go/parquet-go"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

// Reader reads the columns of a file that Writer wrote, except those that were constant in its layout.
type Reader struct {
	file   *parquetgo.File
	source io.ReaderAt
	size   int64
	// pageIndex is read when it is first needed.
	pageIndex   []byte
	pageIndexAt int64
}

// Open reads a file's footer.
func Open(source io.ReaderAt, size int64) (r *Reader, err error) {
	defer recoverAsError(&err)
	if r, err = open(source, size); err == nil {
		return r, nil
	}
	if mended, mendedSize, needed := withoutOrdinals(source, size); needed {
		return open(mended, mendedSize)
	}
	return nil, err
}

func open(source io.ReaderAt, size int64) (*Reader, error) {
	file, err := parquetgo.OpenFile(source, size, parquetgo.SkipPageIndex(true), parquetgo.SkipBloomFilters(true), parquetgo.SkipMagicBytes(true))
	return &Reader{file: file, source: source, size: size}, err
}

// CreatedBy returns the program that wrote the file.
func (r *Reader) CreatedBy() string { return r.file.Metadata().CreatedBy }

// Groups is the count of row groups.
func (r *Reader) Groups() int { return len(r.file.RowGroups()) }

// ArrayBytes is the memory that the arrays among some fields take in a row group, once they are decoded.
func (r *Reader) ArrayBytes(group int, fields []topology.Field) (size int64) {
	groups := r.file.Metadata().RowGroups
	for i := range fields {
		if field := &fields[i]; len(field.Shape) > 0 && group < len(groups) {
			leaf, _ := r.file.Schema().Lookup(pathOf(field)...) // CheckLayout has found it
			size += groups[group].Columns[leaf.ColumnIndex].MetaData.NumValues * int64(field.Type.Size())
		}
	}
	return size
}

// recoverAsError turns a panic into an error: parquet-go trusts a footer, and one damaged file must not stop a daemon.
func recoverAsError(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("malformed Parquet: %v", cause)
	}
}

// Metadata returns a value that was given to Close, or "".
func (r *Reader) Metadata(key string) string {
	value, _ := r.file.Lookup(key)
	return value
}

// Column returns one field of one row group, unless that field is in Pages.
func (r *Reader) Column(group int, field topology.Field) (column block.Column, err error) {
	defer recoverAsError(&err)
	column = block.Column{Field: field}
	leaf, found := r.file.Schema().Lookup(pathOf(&field)...)
	if !found || group >= len(r.file.RowGroups()) {
		return column, fmt.Errorf("row group %d has no column %s", group, field.Name)
	}
	rowGroup := r.file.RowGroups()[group]
	if chunk := &r.file.Metadata().RowGroups[group].Columns[leaf.ColumnIndex].MetaData; rowGroup.NumRows() == 1 && len(field.Shape) > 0 && chunk.NumValues >= leastLargeValues {
		if column, err = r.loneArray(chunk, field); err != nil {
			return column, fmt.Errorf("column %s of row group %d: %w", field.Name, group, err)
		}
		return column, nil
	}
	pages := rowGroup.ColumnChunks()[leaf.ColumnIndex].Pages()
	defer pages.Close()
	page, err := pages.ReadPage()
	if err != nil {
		return column, fmt.Errorf("column %s of row group %d: %w", field.Name, group, err)
	}
	defer parquetgo.Release(page)
	if page.Dictionary() == nil {
		readPage(&column, page)
	}
	if int64(column.Len()) != rowGroup.NumRows() {
		return column, fmt.Errorf("column %s of row group %d is not laid out as ingestd writes it", field.Name, group)
	}
	return column, nil
}

func readPage(column *block.Column, page parquetgo.Page) {
	data := page.Data()
	values, offsets := data.Data()
	switch {
	case column.Type == topology.Bool:
		values = block.UnpackBits(values, int(page.NumValues()-page.NumNulls()))
	case column.Type.Numeric() && column.Type.Size() < 4:
		values = block.Convert(values, topology.Int32, column.Type)
	}
	if page.NumNulls() == 0 && column.Width() > 0 {
		column.Data = bytes.Clone(values)
		return
	}
	repetition, definition := page.RepetitionLevels(), page.DefinitionLevels()
	taken, size := 0, column.Type.Size()
	for level := 0; level < len(definition); {
		count := 1
		for len(repetition) > level+count && repetition[level+count] > 0 {
			count++
		}
		switch {
		case definition[level] == 0:
			column.AppendNull()
		case int(definition[level]) <= len(column.Shape):
			column.AppendCell(nil)
		case column.Type == topology.String:
			column.AppendCell(values[offsets[taken]:offsets[taken+1]])
			taken++
		default:
			column.AppendCell(values[taken*size : (taken+count)*size])
			taken += count
		}
		level += count
	}
}
