package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ingestd/ingestd/internal/base/suggest"
	"github.com/ingestd/ingestd/internal/query"
	"github.com/ingestd/ingestd/internal/query/catalogue"
	"github.com/ingestd/ingestd/internal/query/delivery"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/topology"
)

// Shot is a shot as the routes show it.
type Shot = delivery.Shot

func (s *Server) shotsTopic(r *http.Request) (*topology.Topic, error) {
	topic, err := s.topology().Shots(r.PathValue("machine"))
	if err != nil {
		return nil, failf(http.StatusNotFound, "%w", err)
	}
	return topic, nil
}

func (s *Server) listShots(w http.ResponseWriter, r *http.Request) error {
	topic, err := s.shotsTopic(r)
	if err != nil {
		return err
	}
	timeline, lacks := s.Queries.Shots(r.Context(), topic.Machine())
	if asOf := r.URL.Query().Get("as_of"); asOf != "" {
		at, err := query.ParseMoment(asOf)
		if err != nil {
			return failf(http.StatusBadRequest, "as_of: %w", err)
		} else if timeline, err = s.Queries.ShotsAsOf(r.Context(), topic, *at); err != nil {
			return err
		}
	}
	parameters, pages := r.URL.Query(), s.Catalogues.Of(topic.Machine())
	if s.Survey.Reads || parameters.Has("where") { // a daemon that only ingests need not have the cold store
		lacks = append(lacks, pages.Lacks(r.Context())...)
	}
	if err := incomplete(w, r, topic.Name, lacks...); err != nil {
		return err
	}
	shots, err := pages.Search(timeline, parameters["shot"], parameters["where"])
	if err != nil {
		return err
	}
	if text := parameters.Get("last"); text != "" {
		last, err := strconv.ParseUint(text, 10, 31)
		if err != nil {
			return failf(http.StatusBadRequest, "last is a count of shots, not %.32q", text)
		} else if slices.ContainsFunc([]string{"where", "shot", "before"}, parameters.Has) {
			if shots, err = lastBefore(w, timeline, shots, int(last), parameters.Get("before")); err != nil {
				return err
			}
		} else {
			w.Header().Set(totalHeader, strconv.Itoa(timeline.Len()))
			shots = timeline.Latest(int(last))
		}
	}
	list := newList(w)
	for each := range shots {
		if !list.add(showShot(each, pages)) {
			break
		}
	}
	return list.end(nil)
}

// lastBefore keeps the last so many of the shots that come before one, or of all, and says how many they were among.
// That one need not be among them itself.
func lastBefore(w http.ResponseWriter, timeline *shot.Timeline, shots iter.Seq[shot.Shot], last int, before string) (iter.Seq[shot.Shot], error) {
	if _, _, known := timeline.Find(before); before != "" && !known {
		return nil, failf(http.StatusNotFound, "before: there is no shot %.64q", before)
	}
	var kept []shot.Shot
	total := 0
	for each := range shots {
		if before != "" && !timeline.Precedes(each.ID, before) {
			break
		}
		kept, total = append(kept, each), total+1
		kept = kept[max(len(kept)-last, 0):]
	}
	w.Header().Set(totalHeader, strconv.Itoa(total))
	return slices.Values(kept), nil
}

func showShot(s shot.Shot, pages *catalogue.Catalogue) Shot {
	shown := delivery.ShowShot(s)
	shown.Page = pages.Page(s.ID)
	return shown
}

func (s *Server) announceShot(w http.ResponseWriter, r *http.Request) error {
	const longestBody = 4 << 10
	topic, err := s.shotsTopic(r)
	if err != nil {
		return err
	}
	var given map[string]json.RawMessage
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, longestBody)).Decode(&given); err != nil {
		return failf(http.StatusBadRequest, `the body must be a JSON object such as {"start": "now"}: %w`, err)
	}
	news, err := parseAnnouncement(given)
	if err != nil {
		return failf(http.StatusBadRequest, "%w", err)
	}
	id := r.PathValue("id")
	if err := s.Shots.Announce(r.Context(), topic, id, news); err != nil {
		return err
	}
	announced, _, _ := s.Shots.Timeline(topic.Machine()).Find(id)
	return reply(w, http.StatusOK, delivery.ShowShot(announced))
}

func parseAnnouncement(given map[string]json.RawMessage) (news shot.Announcement, err error) {
	const amend = "amend"
	now := time.Now().UnixNano() // once, so that a start and an end that are both "now" are in order
	for name, value := range given {
		switch name {
		case topology.ShotStart:
			news.Start, news.Unstated.Start, err = parseShotMoment(value, now)
		case topology.ShotTrigger:
			news.Trigger, news.Unstated.Trigger, err = parseShotMoment(value, now)
		case topology.ShotEnd:
			news.End, news.Unstated.End, err = parseShotMoment(value, now)
		case amend:
			if json.Unmarshal(value, &news.Amend) != nil {
				err = errors.New("it must be true or false")
			}
		default:
			return news, fmt.Errorf("a shot has no %.64q%s", name, suggest.Hint(name, []string{topology.ShotStart, topology.ShotTrigger, topology.ShotEnd, amend}))
		}
		if err != nil {
			return news, fmt.Errorf("%s: %w", name, err)
		}
	}
	return news, nil
}

// parseShotMoment also reports whether the moment was only given as "now".
func parseShotMoment(value json.RawMessage, now int64) (at *int64, unstated bool, err error) {
	if string(value) == "null" {
		return nil, false, nil
	}
	text := strings.Trim(string(value), `"`)
	if text == "now" {
		return &now, true, nil
	}
	at, err = query.ParseMoment(text)
	return at, false, err
}
