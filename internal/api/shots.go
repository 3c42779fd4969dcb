package api

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"

	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/base/suggest"
	"github.com/ingestd/ingestd/internal/query"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/topology"
)

// Shot is a shot as the routes show it. A moment that is not known is null.
type Shot struct {
	ID      string  `json:"shot_id"`
	Start   *string `json:"start"`
	Trigger *string `json:"trigger"`
	End     *string `json:"end"`
}

func showShot(s shot.Shot) Shot {
	return Shot{s.ID, s.Start.Text(), s.Trigger.Text(), s.End.Text()}
}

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
	if err := s.Daemon.RefreshShots(r.Context(), topic.Machine()); err != nil {
		if err := incomplete(w, r, topic.Name, loss.Lack{Text: err.Error()}); err != nil {
			return err
		}
	}
	shots, known := []Shot{}, s.Shots.Timeline(topic.Machine()).Shots()
	if text := r.URL.Query().Get("last"); text != "" {
		last, err := strconv.ParseUint(text, 10, 31)
		if err != nil {
			return failf(http.StatusBadRequest, "last is a count of shots, not %.32q", text)
		}
		known = known[max(len(known)-int(last), 0):]
	}
	for _, each := range known {
		shots = append(shots, showShot(each))
	}
	return reply(w, http.StatusOK, shots)
}

func (s *Server) announceShot(w http.ResponseWriter, r *http.Request) error {
	const longestBody = 4 << 10
	topic, err := s.shotsTopic(r)
	if err != nil {
		return err
	}
	var given map[string]json.RawMessage
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, longestBody)).Decode(&given); err != nil {
		return failf(http.StatusBadRequest, `the body is a JSON object such as {"start": "now"}: %w`, err)
	}
	var news shot.Announcement
	moments := map[string]**int64{topology.ShotStart: &news.Start, topology.ShotTrigger: &news.Trigger, topology.ShotEnd: &news.End}
	for name, value := range given {
		into := moments[name]
		if into == nil {
			return failf(http.StatusBadRequest, "a shot has no %.64q%s", name,
				suggest.Hint(name, []string{topology.ShotStart, topology.ShotTrigger, topology.ShotEnd}))
		} else if string(value) == "null" {
			continue
		}
		if *into, err = query.ParseMoment(strings.Trim(string(value), `"`)); err != nil {
			return failf(http.StatusBadRequest, "%s: %w", name, err)
		}
	}
	id := r.PathValue("id")
	if err := s.Shots.Announce(r.Context(), topic, id, news); err != nil {
		return err
	}
	announced, _, _ := s.Shots.Timeline(topic.Machine()).Find(id)
	return reply(w, http.StatusOK, showShot(announced))
}
