package archive

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"path"
	"slices"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/formatversion"
	"github.com/ingestd/ingestd/internal/block/sequence"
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
//
// A Parquet file that fails its checksums is left out, and Copy fails once it has copied the rest. It does the same for each
// hole in the source that judge returns an error for.
func Copy(ctx context.Context, from, to coldstore.Store, judge func(Hole) error) (Copied, error) {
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
	slices.SortStableFunc(c.missing, func(a, b disk.Entry) int { return journalsFirst(path.Dir(b.Name), path.Dir(a.Name)) })
	var faults []error
	for _, file := range c.missing {
		err := c.verify(ctx, file)
		if errors.Is(err, coldfile.ErrDamaged) || errors.Is(err, formatversion.ErrNewer) {
			faults = append(faults, err)
			continue
		} else if err == nil {
			err = c.copyFile(ctx, file)
		}
		if err != nil {
			return c.Copied, fmt.Errorf("copy %s: %w", file.Name, err)
		}
		c.Files++
		c.Bytes += file.Size
	}
	for _, hole := range c.holes {
		faults = append(faults, judge(hole))
	}
	if err := errors.Join(faults...); err != nil {
		return c.Copied, fmt.Errorf("the source is not whole, so only its sound files were copied; mend it, and copy again: %w", err)
	}
	return c.Copied, nil
}

// Hole is a range of files that a partition lacks before its last one.
type Hole struct {
	Topic     string
	Partition int32
	Numbers   sequence.Range
}

type copier struct {
	Copied
	from, to coldstore.Store
	// missing has the files that the destination lacks, by their whole names.
	missing []disk.Entry
	holes   []Hole
}

// verify checks a Parquet file of the source against its own checksums. Any other file passes.
func (c *copier) verify(ctx context.Context, entry disk.Entry) error {
	ref, isParquet := coldfile.ParseName(entry.Name)
	if !isParquet {
		return nil
	}
	ref.Size = entry.Size
	file, err := coldfile.Open(ctx, c.from, ref)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.VerifyAll()
}

// noteHoles finds the numbers that are left out among the entries of a folder, which are in order.
func (c *copier) noteHoles(folder string, entries []disk.Entry) {
	next := uint64(0)
	for _, entry := range entries {
		if ref, isParquet := coldfile.ParseName(path.Join(folder, entry.Name)); isParquet {
			if number := uint64(ref.Number); number > next {
				c.holes = append(c.holes, Hole{ref.Topic, ref.Partition, sequence.Range{From: next, To: number}})
			}
			next = uint64(ref.Number) + 1
		}
	}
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
	c.noteHoles(folder, entries)
	existing, err := c.to.List(ctx, folder, "")
	if err != nil {
		return err
	}
	sizes := map[string]int64{}
	for _, entry := range existing {
		sizes[path.Join(folder, entry.Name)] = entry.Size
	}
	// A journal speaks of other files. It is listed before those and copied after them, so that no copy has an entry without its files.
	slices.SortStableFunc(entries, func(a, b disk.Entry) int { return journalsFirst(a.Name, b.Name) })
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

func journalsFirst(a, b string) int {
	switch {
	case isJournal(a) == isJournal(b):
		return 0
	case isJournal(a):
		return -1
	}
	return 1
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
