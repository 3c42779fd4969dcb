package query

import (
	"errors"
	"io/fs"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/base/formatversion"
	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/base/scratch"
	"github.com/ingestd/ingestd/internal/topology"
)

// verify checks the bytes of a piece against their checksums, so that damage is known before the first row is sent.
// Counting samples does not need their bytes, and checks only files that are known to be damaged.
func (r *Result) verify(from *visitedFile, p *piece) (sound bool, err error) {
	group := p.run.group
	if sound, verified := from.sound[group]; verified {
		return sound, nil
	} else if r.tallies != nil && r.tallies.stats == nil && !r.engine.Archive.KnownDamaged(from.Ref) {
		return true, nil
	}
	file, err := r.open(from.source)
	if err != nil {
		return false, err
	}
	if p.run.rows == 1 {
		if err := r.needRoom(min(file.ArrayBytes(group), topology.MaxSampleBytes)); err != nil {
			return false, err
		}
	}
	pages, err := r.pagesOfRun(p)
	switch {
	case err != nil:
	case pages != nil && r.tallies != nil && r.tallies.stats != nil: // they are checked as they are summed up, which is before the first row too
		return true, nil
	case pages != nil && r.Points > 0 && r.tallies == nil && !r.learned.verifyAll:
		r.plotsAhead = true
		return true, nil
	case pages != nil && len(p.among(pages)) < len(pages):
		if err = file.VerifyPages(p.among(pages)); err == nil {
			return true, nil
		}
	default:
		err = file.Verify(group)
	}
	from.sound[group] = err == nil
	return err == nil, r.noteUnreadable(from, group, err)
}

// noteUnreadable turns a fault of a cold file into a lack, and returns any other error.
func (r *Result) noteUnreadable(from *visitedFile, group int, err error) error {
	switch {
	case err == nil || r.ctx.Err() != nil || errors.Is(err, fs.ErrNotExist) || errors.Is(err, coldindex.ErrChanged):
		return err
	case errors.Is(err, errAgain) || errors.Is(err, ErrTooMany) || errors.Is(err, memory.ErrBusy) || errors.Is(err, scratch.ErrFailed):
		return err
	case errors.Is(err, coldfile.ErrDamaged) || errors.Is(err, formatversion.ErrNewer):
		r.engine.Archive.NoteDamage(from.Ref, group, err)
		r.lack(loss.Lack{Cause: loss.Unreadable, Text: err.Error(), Extent: from.Extent})
		return nil
	}
	return &loss.IncompleteError{Topic: r.Topic.Name, Lacks: []loss.Lack{{Text: "the cold store failed during the read: " + err.Error()}}}
}
