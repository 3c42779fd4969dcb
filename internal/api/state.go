package api

import (
	"encoding/json"
	"net/http"
	"slices"

	"github.com/ingestd/ingestd/internal/base/suggest"
	"github.com/ingestd/ingestd/internal/state"
	"github.com/ingestd/ingestd/internal/topology"
)

func (s *Server) stateTopic(r *http.Request) (*topology.Topic, error) {
	topic, err := s.topicOf(r)
	if err == nil && topic.Class != topology.State {
		return nil, failf(http.StatusBadRequest, "%s is of the class %s, and only a state topic has a latest state: use `ingestd read` or `ingestd tail`", topic.Name, topic.Class)
	}
	return topic, err
}

// readState returns an answer that is whole, or that the request allows to be partial.
func (s *Server) readState(w http.ResponseWriter, r *http.Request, key string) (*topology.Topic, *state.Answer, error) {
	topic, err := s.stateTopic(r)
	if err != nil {
		return nil, nil, err
	}
	answer, err := s.Daemon.State(r.Context(), topic.Name, key)
	if err != nil {
		return nil, nil, err
	}
	warn(w, answer.Warnings)
	return topic, answer, incomplete(w, r, topic.Name, answer.Lacks...)
}

func (s *Server) listState(w http.ResponseWriter, r *http.Request) error {
	page, err := pagerOf(r)
	if err != nil {
		return err
	}
	_, answer, err := s.readState(w, r, "")
	if err != nil {
		return err
	} else if page != nil {
		for current, err := range answer.Records {
			if err != nil {
				return err
			}
			page.offer(string(current.Key), func() any { return json.RawMessage(slices.Clone(current.Value)) })
		}
		return page.send(w)
	}
	list := newList(w)
	for current, err := range answer.Records {
		if err != nil || !list.add(json.RawMessage(current.Value)) {
			return list.end(err)
		}
	}
	return list.end(nil)
}

func (s *Server) getState(w http.ResponseWriter, r *http.Request) error {
	key := r.PathValue("key")
	topic, answer, err := s.readState(w, r, key)
	if err != nil {
		return err
	}
	if answer.Record == nil {
		return failf(http.StatusNotFound, "%s has no key %.256q%s", topic.Name, key, suggest.Hint(key, answer.OtherKeys))
	}
	return reply(w, http.StatusOK, json.RawMessage(answer.Record.Value))
}

func (s *Server) deleteState(w http.ResponseWriter, r *http.Request) error {
	topic, err := s.stateTopic(r)
	if err != nil {
		return err
	}
	if !topic.Fed() {
		return failf(http.StatusForbidden, "a shot can be corrected, but not deleted")
	}
	key, err := keyOf(r)
	if err != nil {
		return err
	}
	return noContent(w, s.Intake.DeleteKey(r.Context(), topic, key))
}
