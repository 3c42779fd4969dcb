package api

import (
	"encoding/json"
	"net/http"

	"github.com/ingestd/ingestd/internal/base/suggest"
	"github.com/ingestd/ingestd/internal/state"
	"github.com/ingestd/ingestd/internal/topology"
)

func (s *Server) stateTopic(r *http.Request) (*topology.Topic, error) {
	topic, err := s.topicOf(r)
	if err == nil && topic.Class != topology.State {
		return nil, failf(http.StatusBadRequest, "%s is of the class %s, and only a state topic has a latest state", topic.Name, topic.Class)
	}
	return topic, err
}

func (s *Server) stateTable(w http.ResponseWriter, r *http.Request) (*state.Table, error) {
	topic, err := s.stateTopic(r)
	if err != nil {
		return nil, err
	}
	s.Daemon.Settle(r.Context(), topic.Name)
	table, warning, err := s.Daemon.State(r.Context(), topic.Name)
	if warning != "" {
		w.Header().Set(WarningHeader, warning)
	}
	return table, err
}

func (s *Server) listState(w http.ResponseWriter, r *http.Request) error {
	table, err := s.stateTable(w, r)
	if err != nil {
		return err
	}
	objects := []json.RawMessage{}
	for _, latest := range table.Records() {
		objects = append(objects, latest.Value)
	}
	return reply(w, http.StatusOK, objects)
}

func (s *Server) getState(w http.ResponseWriter, r *http.Request) error {
	table, err := s.stateTable(w, r)
	if err != nil {
		return err
	}
	key := r.PathValue("key")
	if latest := table.Get(key); latest != nil {
		return reply(w, http.StatusOK, json.RawMessage(latest.Value))
	}
	var keys []string
	for _, latest := range table.Records() {
		keys = append(keys, string(latest.Key))
	}
	return failf(http.StatusNotFound, "%s has no key %.256q%s", table.Topic, key, suggest.Hint(key, keys))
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
