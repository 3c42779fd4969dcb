package archive

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"path"

	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/base/disk"
)

// Copied counts what a copy did.
type Copied struct {
	Files   int   `json:"files"`
	Bytes   int64 `json:"bytes"`
	Present int   `json:"already_there"`
}

// Copy copies every file that the destination lacks, and reads each back. Files never change and are copied in the order of
// their numbers, so the source may be in use, and an interrupted copy is an older state of the archive. Copy writes nothing
// to a store that holds another archive.
func Copy(ctx context.Context, from, to coldstore.Store) (Copied, error) {
	c := &copier{from: from, to: to}
	if err := c.checkIDs(ctx); err != nil {
		return Copied{}, err
	}
	if err := c.survey(ctx, ""); err != nil {
		return Copied{}, err
	}
	if len(c.missing)+c.Present == 0 {
		return Copied{}, errors.New("the source has no files, so it is not an archive: check its path, and that it is mounted")
	}
	for _, file := range c.missing {
		if err := c.copyFile(ctx, file); err != nil {
			return c.Copied, fmt.Errorf("copy %s: %w", file.Name, err)
		}
		c.Files++
		c.Bytes += file.Size
	}
	return c.Copied, nil
}

type copier struct {
	Copied
	from, to coldstore.Store
	// missing has the files that the destination lacks, by their whole names.
	missing []disk.Entry
}

func (c *copier) checkIDs(ctx context.Context) error {
	id, err := coldstore.ReadID(ctx, c.from)
	if err != nil {
		return fmt.Errorf("the source: %w", err)
	}
	otherID, err := coldstore.ReadID(ctx, c.to)
	if err != nil {
		return fmt.Errorf("the destination: %w", err)
	}
	switch {
	case otherID == "" || otherID == id:
		return nil
	case id == "":
		return fmt.Errorf("the destination is the archive %s, and the source has no archive id: check that the source is mounted, or copy to an empty place", otherID)
	default:
		return fmt.Errorf("the destination is another archive (%s, and not %s), and their files would collide: copy to an empty place", otherID, id)
	}
}

// survey finds the missing files in a folder and below it.
func (c *copier) survey(ctx context.Context, folder string) error {
	entries, err := c.from.List(ctx, folder, "")
	if err != nil {
		return err
	}
	existing, err := c.to.List(ctx, folder, "")
	if err != nil {
		return err
	}
	sizes := map[string]int64{}
	for _, entry := range existing {
		sizes[path.Join(folder, entry.Name)] = entry.Size
	}
	var lastShared disk.Entry
	for _, entry := range entries {
		entry.Name = path.Join(folder, entry.Name)
		size, present := sizes[entry.Name]
		switch {
		case coldstore.Private(entry.Name) || entry.Name == "lost+found":
		case entry.Folder:
			err = c.survey(ctx, entry.Name)
		case !present:
			c.missing = append(c.missing, entry)
		case size == entry.Size:
			c.Present++
			lastShared = entry
		default:
			err = differs(entry.Name)
		}
		if err != nil {
			return err
		}
	}
	return c.compareEnds(ctx, lastShared)
}

func differs(name string) error {
	return fmt.Errorf("the destination has another %s than the source: remove the one that is damaged, or copy to an empty place", name)
}

// compareEnds notices two copies of an archive that have been written to separately, even where their files have the same
// sizes. Their last shared files then have different footers.
func (c *copier) compareEnds(ctx context.Context, file disk.Entry) error {
	const footerBytes = 64 << 10
	if file.Size == 0 {
		return nil
	}
	from := max(file.Size-footerBytes, 0)
	original, err := readFrom(ctx, c.from, file, from, io.Discard)
	if err != nil {
		return err
	}
	copied, err := readFrom(ctx, c.to, file, from, io.Discard)
	if err == nil && copied != original {
		return differs(file.Name)
	}
	return err
}

func (c *copier) copyFile(ctx context.Context, file disk.Entry) error {
	upload, err := c.to.NewUpload()
	if err != nil {
		return err
	}
	defer upload.Close()
	sent, err := readFrom(ctx, c.from, file, 0, upload)
	if err != nil {
		return err
	}
	// A file that exists by now may be this very upload, whose answer was lost. Reading it back tells.
	if err := upload.Commit(ctx, file.Name); err != nil && !errors.Is(err, coldstore.ErrExists) {
		return err
	}
	stored, err := readFrom(ctx, c.to, file, 0, io.Discard)
	if err == nil && stored != sent {
		return errors.New("the copy differs from the source: remove it, and check the destination")
	}
	return err
}

// readFrom writes a file to out from an offset on, and returns the checksum of those bytes.
func readFrom(ctx context.Context, store coldstore.Store, entry disk.Entry, from int64, out io.Writer) (uint32, error) {
	const step = 8 << 20 // each read of a bucket is a request
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	file, err := store.Open(ctx, entry.Name, entry.Size)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	sum, wanted := crc32.NewIEEE(), entry.Size-from
	read, err := io.CopyBuffer(io.MultiWriter(out, sum), io.NewSectionReader(file, from, wanted), make([]byte, min(wanted+1, step)))
	if err == nil && read != wanted {
		err = fmt.Errorf("%s ends after %d of its %d bytes: check the store, and copy again", entry.Name, from+read, entry.Size)
	}
	return sum.Sum32(), err
}
