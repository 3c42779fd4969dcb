package shot

import (
	"fmt"
	"math"
	"time"

	"github.com/ingestd/ingestd/internal/block"
)

// A moment that is given as "now" again within retryTime counts as a retry of the first announcement.
const retryTime = 10 * time.Second

// Announcement sets or amends the moments of a shot that are not nil.
type Announcement struct {
	Start, Trigger, End *int64
	// Unstated says which moments were given only as "now", which is how a timing system announces a new discharge.
	Unstated struct{ Start, Trigger, End bool }
	// Amend confirms that the known shot is being corrected, even if the moments look like another discharge.
	Amend bool
}

// changes returns what an announcement changes, as shots with only those moments. A retry may change nothing.
func (t *Timeline) changes(id string, news Announcement, now int64) ([]Shot, error) {
	moment := func(at *int64, of Shot) *Moment {
		if at == nil {
			return nil
		}
		return &Moment{At: *at, Announced: max(now, of.announced()+1)} // a clock that steps back must not lose a correction
	}
	known := t.Announced(id)
	if !news.Amend {
		news = t.withoutRetries(known, news)
		if why := t.reuse(known, news); why != "" {
			return nil, fmt.Errorf("%w: shot %s %s, so this looks like another discharge under the same number: use a new number, "+
				"or to correct this shot give the time with --at and add --amend", ErrInvalid, id, why)
		}
	}
	change := Shot{id, moment(news.Start, known), moment(news.Trigger, known), moment(news.End, known)}
	if change == (Shot{ID: id}) {
		return nil, nil
	}
	if s := known.merge(change); s.opening() != nil && s.ended() && s.End.At < s.opening().At {
		return nil, fmt.Errorf("%w: shot %s would end at %s, before its start at %s: check the time, or correct the other of the two first",
			ErrInvalid, id, block.FormatTime(s.End.At), block.FormatTime(s.opening().At))
	}
	if news.Start != nil && known.Start == nil {
		// Looking just before the start finds the open shot even if this one's trigger came first.
		if open := t.Announced(t.At(*news.Start - 1).Shot); open.ID != "" && open.ID != id && open.End == nil {
			end := moment(news.Start, open)
			end.Implied = true
			return []Shot{{ID: open.ID, End: end}, change}, nil
		}
	}
	return []Shot{change}, nil
}

// soonAfter reports whether a time is that of a known moment, or at most a retry later.
func soonAfter(at *int64, known *Moment) bool {
	return at != nil && known != nil && known.At <= *at && *at-int64(retryTime) <= known.At
}

// withoutRetries drops a start or an end that only repeats the last announcement, so that the shot keeps the samples in between.
func (t *Timeline) withoutRetries(known Shot, news Announcement) Announcement {
	_, window, _ := t.Find(known.ID)
	if news.Unstated.Start && soonAfter(news.Start, known.Start) && known.Start.Announced == known.announced() && window.Covers(*news.Start) {
		news.Start = nil
	}
	if news.Unstated.End && known.ended() && soonAfter(news.End, known.End) {
		news.End = nil
	}
	return news
}

// reuse says why an announcement is not plainly an amendment of a known shot, or returns "" if it is one.
func (t *Timeline) reuse(known Shot, news Announcement) string {
	_, window, _ := t.Find(known.ID)
	if window.Shot == "" {
		return ""
	}
	differs := func(at *int64, moment *Moment) bool { return at != nil && (moment == nil || moment.At != *at) }
	over := func(at *int64) bool { return window.To != math.MaxInt64 && *at >= window.To }
	newStart := differs(news.Start, known.Start)
	movesStart := newStart && known.Start != nil
	movesTrigger := known.Trigger != nil && differs(news.Trigger, known.Trigger)
	switch {
	case newStart && over(news.Start), movesTrigger && over(news.Trigger) && !extends(news):
		return "was over at " + block.FormatTime(window.To)
	case movesStart && news.Unstated.Start:
		return "already started at " + block.FormatTime(known.Start.At)
	case movesTrigger && news.Unstated.Trigger && *news.Trigger > known.Trigger.At && !soonAfter(news.Trigger, known.Trigger),
		movesStart && passesTrigger(known, news):
		return "had its trigger at " + block.FormatTime(known.Trigger.At)
	case news.End != nil && news.Unstated.End && known.ended():
		return "already ended at " + block.FormatTime(known.End.At)
	case newStart && news.End != nil && *news.End < window.From:
		return "only started at " + block.FormatTime(window.From)
	}
	return ""
}

// passesTrigger reports whether a new start leaves the shot's trigger behind. Moving both within an announced window does not.
func passesTrigger(known Shot, news Announcement) bool {
	if known.Trigger == nil || news.Trigger != nil && known.ended() {
		return false
	}
	return known.Start.At <= known.Trigger.At && known.Trigger.At < *news.Start
}

// extends reports whether an announcement also moves the end of a shot past its new trigger.
func extends(news Announcement) bool {
	return news.End != nil && *news.End >= *news.Trigger && !news.Unstated.Trigger
}
