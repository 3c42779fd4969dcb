package archive

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"path"
	"strings"

	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/base/disk"
)

// Copied counts what a copy did.
type Copied struct {
	Files   int   `json:"files"`
	Bytes   int64 `json:"bytes"`
	Present int   `json:"already_there"`
}

// Copy gives one store every file of another that it lacks, and reads each back. Files never change and go in the
// order of their numbers, so the source may be in use, and a copy that is broken off is an older state of the archive.
func Copy(ctx context.Context, from, to coldstore.Store) (copied Copied, err error) {
	id, err := coldstore.ReadID(ctx, from)
	if err != nil {
		return copied, err
	}
	otherID, err := coldstore.ReadID(ctx, to)
	if err != nil {
		return copied, err
	} else if otherID != "" && otherID != id {
		return copied, fmt.Errorf("the destination is another archive (%s), and their files would collide: copy to an empty place", otherID)
	}
	if err = copied.addFolder(ctx, from, to, ""); err == nil && copied.Files+copied.Present == 0 {
		err = errors.New("the source has no files, so it is not an archive")
	}
	return copied, err
}

func (c *Copied) addFolder(ctx context.Context, from, to coldstore.Store, folder string) error {
	entries, err := from.List(ctx, folder, "")
	if err != nil {
		return err
	}
	existing, err := to.List(ctx, folder, "")
	if err != nil {
		return err
	}
	sizes := map[string]int64{}
	for _, entry := range existing {
		sizes[entry.Name] = entry.Size
	}
	for _, entry := range entries {
		name := path.Join(folder, entry.Name)
		switch size, present := sizes[entry.Name]; {
		case coldstore.Private(name) || strings.HasSuffix(name, "lost+found"):
		case entry.Folder:
			err = c.addFolder(ctx, from, to, name)
		case !present:
			err = c.addFile(ctx, from, to, name, entry)
		case size == entry.Size:
			c.Present++
		default:
			err = fmt.Errorf("%s has %d bytes at the source and %d at the destination: remove the one that is wrong", name, entry.Size, size)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Copied) addFile(ctx context.Context, from, to coldstore.Store, name string, entry disk.Entry) error {
	upload, err := to.NewUpload()
	if err != nil {
		return err
	}
	defer upload.Close()
	sent, err := readWhole(ctx, from, name, entry.Size, upload)
	if err != nil {
		return err
	}
	if err := upload.Commit(ctx, name); err != nil {
		return err
	}
	if stored, err := readWhole(ctx, to, name, entry.Size, io.Discard); err != nil {
		return err
	} else if stored != sent {
		return fmt.Errorf("the copy of %s differs from the source: remove it, and check the destination", name)
	}
	c.Files, c.Bytes = c.Files+1, c.Bytes+entry.Size
	return nil
}

// readWhole writes a file to out, and returns its checksum.
func readWhole(ctx context.Context, store coldstore.Store, name string, size int64, out io.Writer) (uint32, error) {
	const step = 8 << 20 // each read of a bucket is a request
	file, err := store.Open(ctx, name, size)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	sum := crc32.NewIEEE()
	read, err := io.CopyBuffer(io.MultiWriter(out, sum), io.NewSectionReader(file, 0, size), make([]byte, min(size+1, step)))
	if err == nil && read != size {
		err = fmt.Errorf("%s ends after %d of its %d bytes", name, read, size)
	}
	return sum.Sum32(), err
}
