package coldfile

import (
	"context"

	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/parquet"
)

// Shortcut opens a file again without reading its index, which takes megabytes if the file has thousands of series.
// The index is still checked if its runs are asked for.
type Shortcut struct {
	Index parquet.Place `json:"index"`
	// Sum covers what the footer's own checksum does, except for the index.
	Sum string `json:"sum"`
}

// Shortcut returns nil if the file's index is too small to be worth one.
func (f *File) Shortcut() *Shortcut {
	const largeIndex = 256 << 10
	if f.index.Size < largeIndex {
		return nil
	}
	return &Shortcut{f.index, sumWithoutIndex(f.table)}
}

func sumWithoutIndex(table *parquet.Reader) string {
	return checksum(table.Metadata(schemaKey), table.Metadata(progressKey), nil)
}

// Open leaves the file to the package's Open if there is no shortcut, or if anything is amiss, since that can tell what.
func (s *Shortcut) Open(ctx context.Context, store coldstore.Store, ref Ref) (*File, error) {
	if s == nil {
		return Open(ctx, store, ref)
	}
	source, err := store.Open(ctx, ref.Name(), ref.Size)
	if err != nil {
		return Open(ctx, store, ref)
	}
	f := &File{Closer: source, Ref: ref, Schema: &topology.Schema{}, index: s.Index, source: &watchedSource{ReaderAt: source}}
	if f.table, err = parquet.OpenAround(f.source, ref.Size, s.Index); err == nil {
		err = f.readSchema(sumWithoutIndex(f.table) == s.Sum)
	}
	if err != nil {
		source.Close()
		return Open(ctx, store, ref)
	}
	return f, nil
}
