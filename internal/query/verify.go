package query

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/base/formatversion"
)

// verify checks the bytes of a piece against their checksums, so that damage is known before the first row is sent.
// Counting samples does not need their bytes, and checks only files that are known to be damaged.
func (r *Result) verify(p *piece) (sound bool, err error) {
	from, group := p.file, p.run.Group
	if from.entry == nil || from.sound[group] || r.tally != nil && !r.engine.Archive.KnownDamaged(from.entry.Ref) {
		return true, nil
	}
	file, err := r.files.open(from)
	if err != nil {
		return false, err
	}
	pages, err := r.pagesOfRun(p)
	switch {
	case err != nil:
	case pages != nil && r.Points > 0 && r.tally == nil && !r.learned.verifyAll:
		r.unverified = true
		return true, nil
	case pages != nil && len(p.among(pages)) < len(pages):
		if err = file.VerifyPages(p.among(pages)); err == nil {
			return true, nil
		}
	default:
		err = file.Verify(group)
	}
	if from.sound == nil {
		from.sound = map[int]bool{}
	}
	from.sound[group] = err == nil
	return err == nil, r.noteUnreadable(from, group, err)
}

// verifyPlot checks the pages that a thinned result needs, which are known only once all of its pieces are.
func (r *Result) verifyPlot() error {
	if !r.unverified {
		return nil
	}
	err := r.eachSeries(func(pieces []piece) error {
		whole, thinned, _, err := r.planThinning(pieces)
		for _, p := range slices.Concat(whole, thinned) {
			if err == nil && p.file != nil && p.file.entry != nil {
				err = r.verifyPages(&p)
			}
		}
		return err
	})
	if err != nil && r.files.ctx.Err() == nil {
		r.learned.verifyAll = true
		return errAgain
	}
	return err
}

func (r *Result) verifyPages(p *piece) error {
	pages, err := r.pagesOfRun(p)
	if pages == nil {
		return err
	}
	file, err := r.files.open(p.file)
	if err != nil {
		return err
	}
	return file.VerifyPages(p.among(pages))
}

// noteUnreadable turns a fault of a cold file into a lack, and returns any other error.
func (r *Result) noteUnreadable(from *source, group int, err error) error {
	switch {
	case err == nil || from.entry == nil || r.files.ctx.Err() != nil || errors.Is(err, fs.ErrNotExist) || errors.Is(err, coldindex.ErrChanged):
		return err
	case errors.Is(err, coldfile.ErrDamaged) || errors.Is(err, formatversion.ErrNewer):
		r.engine.Archive.NoteDamage(from.entry.Ref, group, err)
		r.lack(loss.Lack{Cause: loss.Unreadable, Text: err.Error(), Extent: from.entry.Extent})
		return nil
	}
	return &loss.IncompleteError{Topic: r.Topic.Name, Lacks: []loss.Lack{{Text: "the cold store failed during the read: " + err.Error()}}}
}
