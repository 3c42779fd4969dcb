package shot

import "cmp"

// AmendedAfter returns the shots of which something was announced after a time.
func (t *Timeline) AmendedAfter(at int64) (ids []string) {
	for e := range t.descending(byNews, nil) {
		if e.news <= at {
			break
		}
		ids = append(ids, e.ID)
	}
	return ids
}

// LastNews returns the time of the latest announcement, or 0.
func (t *Timeline) LastNews() int64 { return cmp.Or(first(t.descending(byNews, nil)), &entry{}).news }

// AsOf returns the timeline as it was at a time. History has the rows up to then of the shots that were amended after it, in order.
func (t *Timeline) AsOf(at int64, history []Shot) *Timeline {
	then := map[string]Shot{}
	for _, row := range history {
		then[row.ID] = then[row.ID].merge(row.changesTo(then[row.ID]))
	}
	past := t.clone()
	for _, id := range t.AmendedAfter(at) {
		s, now := then[id], t.Announced(id)
		for name, moment := range now.moments() {
			if *moment != nil && (*moment).Announced <= at { // the history only tells when it first had that value
				*s.moments()[name] = *moment
			}
		}
		if s.ID = id; s == (Shot{ID: id}) {
			past.remove(past.entryOf(id))
		} else {
			past.set(s)
		}
	}
	return past
}

// changesTo leaves out the moments that a row of the history only repeats.
func (s Shot) changesTo(before Shot) Shot {
	for name, moment := range s.moments() {
		if known := *before.moments()[name]; known != nil && *moment != nil && known.At == (*moment).At && known.Implied == (*moment).Implied {
			*moment = nil
		}
	}
	return s
}
