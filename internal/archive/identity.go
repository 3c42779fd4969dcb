package archive

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/spool"
)

const remedy = "put the archive back, or run `ingestd adopt archive` to go on with this store as it is"

func behind(name string) error {
	return fmt.Errorf("it lacks %s, which it had before, so it is empty or an older copy: %s", name, remedy)
}

// Check returns nil if the store is the daemon's archive, and is no older than when it was last seen.
func (a *Archive) Check(ctx context.Context) error {
	a.mu.Lock()
	wasAway, verified := a.away != nil, a.verified
	a.mu.Unlock()
	asking := ctx
	if wasAway { // a store that hangs must not hold up every read for its whole timeout
		var cancel context.CancelFunc
		asking, cancel = context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
	}
	known := a.memory.identity() // first, since another writer may give a new store its id and a file at any moment
	id, err := coldstore.ReadID(asking, a.Store)
	if err == nil {
		err = a.checkIdentity(ctx, known, id, verified)
	}
	if err != nil {
		return a.noteAway(ctx, err)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.away, a.verified = nil, true
	return nil
}

func (a *Archive) checkIdentity(ctx context.Context, known identity, id string, verified bool) error {
	switch {
	case known.Newest == "" || known.ID == "" || known.ID == id:
	case id == "":
		return fmt.Errorf("it has no archive id, and the archive in use is %s, so it may be an empty mount point: %s", known.ID, remedy)
	default:
		return fmt.Errorf("it is the archive %s, and the one in use is %s: %s", id, known.ID, remedy)
	}
	// An older copy of the archive lacks the newest file. So once every last file has been found, it is enough to look for
	// the newest.
	expected := []string{known.Newest}
	if !verified {
		expected = a.memory.lastFiles()
	}
	for _, name := range expected {
		if name == "" {
			continue
		}
		if _, err := a.Store.Size(ctx, name); errors.Is(err, fs.ErrNotExist) {
			return behind(name)
		} else if err != nil {
			return err
		}
	}
	if a.Memory != "" && !verified && known.Newest == "" {
		if err := a.checkIndexed(ctx); err != nil {
			return err
		}
	}
	if id == "" && known.Newest != "" && a.Writes {
		var err error
		if id, err = coldstore.ID(ctx, a.Store); err != nil {
			return err
		}
	}
	if id == known.ID { // setID would undo an id that another writer has given the store since
		return nil
	}
	return a.memory.setID(id)
}

// checkIndexed is for a data directory from before archives had identities. Its index shows which partitions had files.
func (a *Archive) checkIndexed(ctx context.Context) error {
	for _, partition := range a.index.Indexed() {
		files, err := coldfile.List(ctx, a.Store, partition.Topic, partition.Partition, 0)
		if err != nil {
			return err
		} else if len(files) == 0 {
			return behind(partition.Folder())
		}
	}
	return nil
}

// noteAway wraps an error as the reason that the store is away, and makes the next Check look for every last file.
func (a *Archive) noteAway(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if err = fmt.Errorf("%w: %w", ErrAway, err); ctx.Err() == nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.away, a.verified = err, false
		a.era.Add(1)
	}
	return err
}

// Away returns why the store was away when it was last asked, or nil.
func (a *Archive) Away() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.away
}

// Begun reports whether the daemon has seen any file in the archive.
func (a *Archive) Begun() bool { return a.memory.identity().Newest != "" }

// ID returns the archive's id, and gives it one if it is new.
func (a *Archive) ID(ctx context.Context) (string, error) {
	if err := a.checkWritable(ctx); err != nil {
		return "", err
	}
	return a.memory.identity().ID, nil
}

// checkWritable is Check for a writer: a store gets its id before its first file.
func (a *Archive) checkWritable(ctx context.Context) error {
	if err := a.Check(ctx); err != nil || a.memory.identity().ID != "" {
		return err
	}
	id, err := coldstore.ID(ctx, a.Store)
	if err != nil {
		return err
	}
	return a.memory.setID(id)
}

// Adopt makes the store the daemon's archive, whatever it holds. First it calls claim with the samples of each file and each
// gap of the old archive, so that samples which are now missing can be recorded as gaps.
func (a *Archive) Adopt(ctx context.Context, claim func(topic string, claims []spool.Claim) error) error {
	if _, err := coldstore.ReadID(ctx, a.Store); err != nil {
		return fmt.Errorf("%w: %w", ErrAway, err)
	}
	indexed := a.index.Indexed()
	for _, ref := range indexed {
		partition, err := a.index.Remembered(ctx, ref.Topic, ref.Partition)
		if err == nil {
			err = claim(ref.Topic, append(slices.Collect(Claims(&partition)), gapClaims(&partition)...))
		}
		if err != nil {
			return err
		}
	}
	for _, ref := range indexed {
		if err := a.index.Forget(ctx, ref.Topic, ref.Partition); err != nil {
			return err
		}
	}
	a.mu.Lock()
	clear(a.latest)
	a.away = nil
	a.era.Add(1)
	a.mu.Unlock()
	if err := a.memory.erase(); err != nil {
		return err
	}
	return a.Check(ctx)
}

// Claims yields the samples that each file of a partition added, whether or not the file is still there.
// Those of a file whose entry the index has lost get a made-up source that no sample has.
func Claims(partition *coldindex.Partition) iter.Seq[spool.Claim] {
	return func(yield func(spool.Claim) bool) {
		before := sequence.Set{}
		for file := range partition.Indexed() {
			seen := file.Seen
			if errors.Is(file.Unreadable, coldindex.ErrChanged) {
				seen = sequence.Set{fmt.Sprintf("file-%d", file.Number): {{To: 1}}}
			}
			for source, ranges := range seen {
				for _, numbers := range ranges {
					for _, added := range before.Missing(source, numbers) {
						if !yield(spool.Claim{Source: source, Partition: partition.Index, Numbers: added, Extent: file.Extent}) {
							return
						}
					}
				}
			}
			before.Include(seen)
		}
	}
}

// gapClaims returns the samples of each gap of a partition. Records that expired unseen have no source, so they get a
// made-up source that no sample has.
func gapClaims(partition *coldindex.Partition) (claims []spool.Claim) {
	for _, gap := range partition.Progress.Gaps {
		claim := spool.Claim{Source: gap.Source, Partition: partition.Index, Numbers: gap.Numbers, Extent: gap.Where()}
		if gap.Source == "" {
			claim.Source, claim.Numbers = fmt.Sprintf("expired-%d-%d", gap.From, gap.To), sequence.Range{To: uint64(max(gap.Records, 1))}
		}
		claims = append(claims, claim)
	}
	return claims
}
