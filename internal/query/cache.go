package query

import (
	"context"
	"slices"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/parquet"
)

const (
	mostOpenFiles              = 16
	mostGroups, mostGroupBytes = 1000, 32 << 20
)

// source is a file of the cold store, or else a scratch.
type source struct {
	entry   *coldindex.Entry
	scratch *scratch
	// order is the file's place in its partition. A scratch comes last, since Kafka has the later samples.
	order int
	// sound tells, for each row group that has been verified, whether it passed.
	sound map[int]bool
	// pages has those of each row group that has been asked about.
	pages map[int][]parquet.StoredPage
}

// groupReader is what a read needs of a cold file or of a scratch.
type groupReader interface {
	Pages(group int) ([]parquet.StoredPage, error)
	AppendCounts(dst []byte, pages []parquet.StoredPage) ([]byte, error)
	Group(group int) (*block.Block, error)
}

// fileCache keeps the latest files open and the latest row groups decoded, since short series share them.
type fileCache struct {
	ctx        context.Context // the query's
	store      coldstore.Store
	files      []openFile
	groups     []decodedGroup
	groupBytes int
}

type openFile struct {
	*coldfile.File
	from *source
}

type decodedGroup struct {
	*block.Block
	from   *source
	number int
}

func (c *fileCache) open(from *source) (file *coldfile.File, err error) {
	if at := slices.IndexFunc(c.files, func(f openFile) bool { return f.from == from }); at >= 0 {
		return c.files[at].File, nil
	}
	if file, err = from.entry.Open(c.ctx, c.store); err != nil {
		return nil, err
	}
	if len(c.files) == mostOpenFiles {
		c.files[0].Close()
		c.files = slices.Delete(c.files, 0, 1)
	}
	c.files = append(c.files, openFile{file, from})
	return file, nil
}

func (c *fileCache) reader(from *source) (groupReader, error) {
	if from.scratch != nil {
		return from.scratch, nil
	}
	return c.open(from)
}

func (c *fileCache) contents(from *source) (*topology.Schema, []coldfile.Run, error) {
	if from.scratch != nil {
		return from.scratch.gatherer.Layout, from.scratch.runs, nil
	}
	return from.entry.Contents(c.ctx, c.store)
}

// check finds out, before any of the result is sent, whether a file is still as it was indexed.
func (c *fileCache) check(from *source) error {
	if len(c.files) < mostOpenFiles {
		_, err := c.open(from)
		return err
	}
	_, err := c.store.Size(c.ctx, from.entry.Name())
	return err
}

func (c *fileCache) group(from *source, number int) (*block.Block, error) {
	if at := slices.IndexFunc(c.groups, func(g decodedGroup) bool { return g.from == from && g.number == number }); at >= 0 {
		return c.groups[at].Block, nil
	}
	file, err := c.reader(from)
	if err != nil {
		return nil, err
	}
	group, err := file.Group(number)
	if err != nil {
		return nil, err
	}
	for c.groupBytes += group.Size(); len(c.groups) == mostGroups || c.groupBytes > mostGroupBytes && len(c.groups) > 0; {
		c.groupBytes -= c.groups[0].Size()
		c.groups = slices.Delete(c.groups, 0, 1)
	}
	c.groups = append(c.groups, decodedGroup{group, from, number})
	return group, nil
}

func (c *fileCache) close() {
	for _, file := range c.files {
		file.Close()
	}
}
