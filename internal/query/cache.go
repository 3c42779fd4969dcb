package query

import (
	"context"
	"io"
	"slices"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

const (
	mostOpenFiles  = 16
	mostGroupBytes = 32 << 20
)

// source is a file of the cold store, or a scratch file if reader is set.
type source struct {
	entry  *coldindex.Entry
	reader *io.SectionReader
	// order is the file's place in its partition. Scratch files come last, since Kafka has the later samples.
	order int
	// sound tells, for each row group that has been verified, whether it passed.
	sound map[int]bool
}

// fileCache keeps the latest files open and the latest row groups decoded, since short series share them.
type fileCache struct {
	ctx        context.Context // the query's
	store      coldstore.Store
	files      []openFile
	groups     []decodedGroup
	groupBytes int
	buffer     []byte // for verifying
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
	if from.reader != nil {
		file, err = coldfile.Read(from.reader, coldfile.Ref{Topic: "scratch", Size: from.reader.Size()})
	} else {
		file, err = from.entry.Open(c.ctx, c.store)
	}
	if err != nil {
		return nil, err
	}
	if len(c.files) == mostOpenFiles {
		c.files[0].Close()
		c.files = slices.Delete(c.files, 0, 1)
	}
	c.files = append(c.files, openFile{file, from})
	return file, nil
}

func (c *fileCache) contents(from *source) (*topology.Schema, []coldfile.Run, error) {
	if from.entry != nil {
		return from.entry.Contents(c.ctx, c.store)
	}
	file, err := c.open(from)
	if err != nil {
		return nil, nil, err
	}
	return file.Contents().Parse()
}

// check finds out, before any of the result is sent, whether a file is still as it was indexed.
func (c *fileCache) check(from *source) error {
	if from.entry == nil || len(c.files) < mostOpenFiles {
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
	file, err := c.open(from)
	if err != nil {
		return nil, err
	}
	group, err := file.Group(number)
	if err != nil {
		return nil, err
	}
	for c.groupBytes += group.Size(); c.groupBytes > mostGroupBytes && len(c.groups) > 0; {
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
