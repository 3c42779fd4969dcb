package api

import (
	"maps"
	"net/http"
	"slices"

	"github.com/ingestd/ingestd/internal/query"
	"github.com/ingestd/ingestd/internal/query/catalogue"
	"github.com/ingestd/ingestd/internal/query/delivery"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/topology/access"
)

// catalogueBody bounds a request that sets attributes.
const catalogueBody = 1 << 20

// announced returns the shot that a name stands for, so that a slip does not make a page that nobody finds.
func announced(timeline *shot.Timeline, machine, name string) (shot.Shot, error) {
	found, _, known := timeline.Find(query.KnownID(name, timeline))
	if !known {
		return found, failf(http.StatusNotFound, "%s has no shot %.256q: announce it first, with `ingestd shot start`", machine, name)
	}
	return found, nil
}

func (s *Server) setAttributes(w http.ResponseWriter, r *http.Request) error {
	topic, err := s.shotsTopic(r)
	if err != nil {
		return err
	}
	var given catalogue.Attributes
	if err := readJSON(w, r, catalogueBody, &given, `{"22471": {"ip": 1.2e6, "gas": "D2"}}`); err != nil {
		return err
	}
	timeline, _ := s.Queries.Shots(r.Context(), topic.Machine())
	attributes, shots := catalogue.Attributes{}, []Shot{}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		found, err := announced(timeline, topic.Machine(), name)
		if err != nil {
			return err
		} else if attributes[found.ID] != nil {
			return failf(http.StatusBadRequest, "the shot %s is given twice", found.ID)
		}
		attributes[found.ID], shots = given[name], append(shots, delivery.ShowShot(found))
	}
	pages := s.Catalogues.Of(topic.Machine())
	if err := pages.Set(r.Context(), callerOf(r).Name, attributes); err != nil {
		return err
	}
	return reply(w, http.StatusOK, s.withPages(r, topic, shots))
}

// withPages adds the shots' attributes and notes for a caller that may read them.
func (s *Server) withPages(r *http.Request, topic *topology.Topic, shots []Shot) []Shot {
	for i := 0; i < len(shots) && callerOf(r).May(access.Read, topic); i++ {
		shots[i].Page = s.Catalogues.Of(topic.Machine()).Page(shots[i].ID)
	}
	return shots
}

func (s *Server) addNote(w http.ResponseWriter, r *http.Request) error {
	const longestBody = 128 << 10
	topic, err := s.shotsTopic(r)
	if err != nil {
		return err
	}
	var body struct {
		Text string `json:"text"`
	}
	if err := readJSON(w, r, longestBody, &body, `{"text": "it disrupted at 0.3 s"}`); err != nil {
		return err
	}
	timeline, _ := s.Queries.Shots(r.Context(), topic.Machine())
	found, err := announced(timeline, topic.Machine(), r.PathValue("id"))
	if err == nil {
		err = s.Catalogues.Of(topic.Machine()).AddNote(r.Context(), callerOf(r).Name, found.ID, body.Text)
	}
	return replyUnless(err, w, s.withPages(r, topic, []Shot{delivery.ShowShot(found)})[0])
}
