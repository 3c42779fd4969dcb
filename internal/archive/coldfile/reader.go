package coldfile

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/base/formatversion"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/parquet"
)

// ErrDamaged marks a fault in a file's own bytes, which no waiting mends.
var ErrDamaged = errors.New("restore it from a copy")

// File is an open file of the store.
type File struct {
	io.Closer
	Ref
	Schema *topology.Schema
	table  *parquet.Reader
	// index is left in the file until its runs are asked for, since a read gets them from the cold index.
	index  parquet.Place
	source *watchedSource
}

// watchedSource records read failures, to tell a failing store from a damaged file. parquet-go's errors do not tell them
// apart.
type watchedSource struct {
	io.ReaderAt
	failure error
}

func (s *watchedSource) ReadAt(into []byte, at int64) (int, error) {
	n, err := s.ReaderAt.ReadAt(into, at)
	if err != nil && !errors.Is(err, io.EOF) && at >= 0 {
		s.failure = err
	}
	return n, err
}

// Run is consecutive rows of one row group that belong to one series, in time order.
type Run struct {
	block.Series
	// Number is the run's place among those of its file.
	Number, Group, Offset, Rows int
	First, Last                 int64
}

// Open reads a file's footer. The caller must Close the file.
func Open(ctx context.Context, store coldstore.Store, ref Ref) (*File, error) {
	f, err := open(ctx, store, ref)
	if !errors.Is(err, ErrDamaged) {
		return f, err
	}
	// A replaced file has another size, so its footer is read again from the real end. The footer names the program that
	// wrote it.
	if size, sizeErr := store.Size(ctx, ref.Name()); sizeErr == nil && size != ref.Size {
		ref.Size = size
		return open(ctx, store, ref)
	}
	return nil, err
}

func open(ctx context.Context, store coldstore.Store, ref Ref) (*File, error) {
	source, err := store.Open(ctx, ref.Name(), ref.Size)
	if err != nil {
		return nil, fmt.Errorf("cold file %s: %w", ref.Name(), err)
	}
	f, err := Read(source, ref)
	if err != nil {
		source.Close()
		return nil, err
	}
	f.Closer = source
	return f, nil
}

// Read is Open for a file that is not in a store. Closing it does nothing.
func Read(source io.ReaderAt, ref Ref) (f *File, err error) {
	f = &File{Closer: io.NopCloser(nil), Ref: ref, Schema: &topology.Schema{}, source: &watchedSource{ReaderAt: source}}
	intact := false
	f.table, f.index, err = parquet.OpenWithout(f.source, ref.Size, indexKey, func(table *parquet.Reader, index []byte) {
		intact = footerIsIntact(table, index)
	})
	if err == nil {
		err = f.readSchema(intact)
	}
	return f, f.wrap(err)
}

var errFooterChecksum = errors.New("its footer fails its checksum")

func footerIsIntact(table *parquet.Reader, index []byte) bool {
	return table.Metadata(sumKey) == checksum(table.Metadata(schemaKey), table.Metadata(progressKey), index)
}

func (f *File) readSchema(intact bool) error {
	version, err := strconv.Atoi(f.table.Metadata(versionKey))
	switch creator := f.table.CreatedBy(); {
	case err == nil && version > Version:
		return formatversion.Newer("it", version, Version)
	case creator != parquet.Creator:
		return fmt.Errorf("another program (%.64q) rewrote it, and ingestd reads only its own layout", creator)
	case err != nil || !intact:
		return errFooterChecksum
	}
	if err := json.Unmarshal([]byte(f.table.Metadata(schemaKey)), f.Schema); err != nil {
		return err
	}
	if err := f.Schema.Validate(); err != nil {
		return err
	}
	return f.table.CheckLayout(append([]topology.Field{{Name: topology.TimeColumn, Type: topology.Timestamp}}, f.Schema.Fields...))
}

// wrap names the file in an error, and marks it as damaged unless the store is at fault.
func (f *File) wrap(err error) error {
	failure := f.source.failure
	switch f.source.failure = nil; {
	case err == nil:
		return nil
	case failure != nil || errors.Is(err, formatversion.ErrNewer):
		return fmt.Errorf("cold file %s: %w", f.Name(), cmp.Or(failure, err))
	}
	return fmt.Errorf("cold file %s cannot be read: %w; %w", f.Name(), err, ErrDamaged)
}

// Verify checks a row group, and its part of the page index, against their checksums without decoding it.
func (f *File) Verify(group int) error {
	if _, err := f.Pages(group); err != nil {
		return err
	}
	return f.wrap(f.table.Verify(group))
}

// VerifyAll checks every row group against its checksums.
func (f *File) VerifyAll() (err error) {
	for group := 0; group < f.table.Groups() && err == nil; group++ {
		err = f.Verify(group)
	}
	return err
}

// Pages returns those of a row group that is one run of evenly spaced counts, and none for any other row group.
func (f *File) Pages(group int) ([]parquet.StoredPage, error) {
	if !f.Schema.Counts {
		return nil, nil
	}
	pages, err := f.table.Pages(group, f.Schema.Fields[0])
	return pages, f.wrap(err)
}

// VerifyPages checks consecutive pages against their checksums without decoding them.
func (f *File) VerifyPages(pages []parquet.StoredPage) error {
	return f.wrap(f.table.VerifyPages(pages))
}

// AppendCounts appends the counts of consecutive pages to a column's data.
func (f *File) AppendCounts(dst []byte, pages []parquet.StoredPage) ([]byte, error) {
	dst, err := f.table.AppendCounts(dst, f.Schema.Fields[0].Type, pages)
	return dst, f.wrap(err)
}

// Progress returns how far the file and those before it reach.
func (f *File) Progress() (progress Progress, err error) {
	err = json.Unmarshal([]byte(f.table.Metadata(progressKey)), &progress)
	return progress, f.wrap(err)
}

// Sum is the checksum of the footer.
func (f *File) Sum() string { return f.table.Metadata(sumKey) }

// SchemaText is the file's schema as JSON.
func (f *File) SchemaText() string { return f.table.Metadata(schemaKey) }

// Memory is about the bytes that the open file takes.
func (f *File) Memory() int64 {
	const chunkBytes, otherColumns = 700, 8
	return int64(f.index.Size + chunkBytes*f.table.Groups()*(otherColumns+len(f.Schema.Labels)+len(f.Schema.Fields)))
}

// ArrayBytes is the memory that the arrays of a row group take.
func (f *File) ArrayBytes(group int) int64 { return f.table.ArrayBytes(group, f.Schema.Fields) }

// Runs returns every run, in the file's order.
func (f *File) Runs() ([]Run, error) {
	text := make([]byte, f.index.Size)
	if _, err := f.source.ReadAt(text, f.index.Offset); err != nil {
		return nil, f.wrap(err)
	} else if !footerIsIntact(f.table, text) {
		return nil, f.wrap(errFooterChecksum)
	}
	runs, err := parseRuns(text, f.Schema)
	return runs, f.wrap(err)
}

func parseRuns(text []byte, schema *topology.Schema) ([]Run, error) {
	var stored index
	if err := json.Unmarshal(text, &stored); err != nil {
		return nil, err
	}
	runs := make([]Run, len(stored.Runs))
	for i, entry := range stored.Runs {
		group, series, rows := int(entry[0]), int(entry[1]), int(entry[2])
		if group < 0 || series < 0 || series >= len(stored.Series) || rows < 1 || len(stored.Series[series].Labels) != len(schema.Labels) {
			return nil, errDamagedIndex
		}
		runs[i] = Run{Series: stored.Series[series], Number: i, Group: group, Rows: rows, First: entry[3], Last: entry[4]}
		if i > 0 && runs[i-1].Group == group {
			runs[i].Offset = runs[i-1].Offset + runs[i-1].Rows
		}
	}
	return runs, nil
}

var errDamagedIndex = errors.New("its index is damaged")

// Group returns the times and fields of a whole row group, as a block of no series.
func (f *File) Group(group int) (*block.Block, error) {
	times, err := f.table.Column(group, topology.Field{Name: topology.TimeColumn, Type: topology.Timestamp})
	b := &block.Block{Schema: f.Schema, Rows: times.Len(), Times: block.View[int64](times.Data)}
	if err != nil {
		return nil, f.wrap(err)
	}
	if pages, err := f.Pages(group); err != nil {
		return nil, err
	} else if pages != nil {
		counts, err := f.AppendCounts(nil, pages)
		b.Columns = []block.Column{{Field: f.Schema.Fields[0], Data: counts}}
		return b, err
	}
	for _, field := range f.Schema.Fields {
		column, columnErr := f.table.Column(group, field)
		b.Columns, err = append(b.Columns, column), errors.Join(err, columnErr)
	}
	return b, f.wrap(err)
}

// EvenTimes returns a block with the times of a run that is in pages, and no columns.
func (r *Run) EvenTimes() *block.Block {
	period := (r.Last - r.First) / int64(r.Rows-1)
	return &block.Block{Series: r.Series, Rows: r.Rows, StartNS: r.First, RateHz: 1e9 / float64(period)}
}

// Cut returns the run's samples, sharing memory with its row group.
func (r *Run) Cut(group *block.Block) (*block.Block, error) {
	if r.Offset+r.Rows > group.Rows {
		return nil, errDamagedIndex
	}
	b := group.Slice(r.Offset, r.Offset+r.Rows)
	b.Series = r.Series
	return b, nil
}

// Each visits every run of the file.
func (f *File) Each(visit func(*block.Block) error) error {
	runs, err := f.Runs()
	if err != nil {
		return err
	}
	var group *block.Block
	for _, run := range runs {
		if run.Offset == 0 {
			if group, err = f.Group(run.Group); err != nil {
				return err
			}
		}
		b, err := run.Cut(group)
		if err != nil {
			return f.wrap(err)
		}
		if err := visit(b); err != nil {
			return err
		}
	}
	return nil
}
