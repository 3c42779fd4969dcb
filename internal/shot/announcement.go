package shot

import (
	"fmt"
	"math"

	"github.com/ingestd/ingestd/internal/block"
)

// Announcement sets or amends the moments of a shot that are not nil.
type Announcement struct {
	Start, Trigger, End *int64
	// Unstated is set if some moment was only given as "now", as a timing system gives those of a new discharge.
	Unstated bool
	// Amend says that the shot is meant, however unlike it the moments are.
	Amend bool
}

// changes returns what an announcement changes, as shots with only those moments.
func (t *Timeline) changes(id string, news Announcement, now int64) ([]Shot, error) {
	moment := func(at *int64, of Shot) *Moment {
		if at == nil {
			return nil
		}
		return &Moment{At: *at, Announced: max(now, of.announced()+1)} // a clock that steps back must not lose a correction
	}
	known := t.byID[id]
	change := Shot{id, moment(news.Start, known), moment(news.Trigger, known), moment(news.End, known)}
	if why := t.reuse(known, news); why != "" && !news.Amend {
		return nil, fmt.Errorf("%w: shot %s %s, so this looks like another discharge under the same number: use a new number, "+
			"or to correct this shot give the time with --at and add --amend", ErrInvalid, id, why)
	}
	if s := known.merge(change); s.Start != nil && s.End != nil && !s.End.Implied && s.End.At < s.Start.At {
		return nil, fmt.Errorf("%w: %s would end at %s, before its start at %s: correct its end first",
			ErrInvalid, id, block.FormatTime(s.End.At), block.FormatTime(s.Start.At))
	}
	if news.Start != nil && known.Start == nil {
		// Looking just before the start finds the open shot even if this one's trigger came first.
		if open, ok := t.byID[t.At(*news.Start-1).Shot]; ok && open.ID != id && open.End == nil {
			end := moment(news.Start, open)
			end.Implied = true
			return []Shot{{ID: open.ID, End: end}, change}, nil
		}
	}
	return []Shot{change}, nil
}

// reuse says why an announcement is not plainly an amendment of a known shot, or returns "" if it is one.
func (t *Timeline) reuse(known Shot, news Announcement) string {
	window, hasWindow := t.windows[known.ID]
	over := func(at *int64) bool { return at != nil && window.To != math.MaxInt64 && *at >= window.To }
	announcedEnd := known.End != nil && !known.End.Implied
	switch {
	case !hasWindow:
	case news.Start != nil && over(news.Start) && *news.Start != window.From, known.Trigger != nil && over(news.Trigger) && *news.Trigger != known.Trigger.At && !extends(news, window):
		return "was over at " + block.FormatTime(window.To)
	case news.Start != nil && known.Start != nil && news.Unstated:
		return "already started at " + block.FormatTime(known.Start.At)
	case news.Start != nil && known.Start != nil && known.Trigger != nil && *news.Start > known.Trigger.At && known.Start.At <= known.Trigger.At && news.Trigger == nil:
		return "had its trigger at " + block.FormatTime(known.Trigger.At)
	case news.End != nil && announcedEnd && news.Unstated:
		return "already ended at " + block.FormatTime(known.End.At)
	case news.Start != nil && news.End != nil && *news.End < window.From:
		return "only started at " + block.FormatTime(window.From)
	}
	return ""
}

// extends reports whether an announcement moves the end of a shot past its new trigger, and keeps it the same window.
func extends(news Announcement, window Span) bool {
	return news.End != nil && *news.End >= *news.Trigger && (news.Start == nil || *news.Start < window.To) && !news.Unstated
}
