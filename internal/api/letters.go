package api

import (
	"net/http"
	"slices"

	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/ingest/replay"
	"github.com/ingestd/ingestd/internal/query"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/topology/access"
)

// letterParent returns the topic whose dead letters a request is about, or nil for unrouted ones. The request may name the
// topic or its dead-letter topic.
func (s *Server) letterParent(r *http.Request) (*topology.Topic, error) {
	name, _ := topology.DeadLetterParent(r.PathValue("topic"))
	if name == "" || name == "unrouted" {
		return nil, nil
	}
	topic, err := s.topology().Find(name)
	if err != nil {
		return nil, failf(http.StatusNotFound, "%w; letters of no topic are under unrouted", err)
	} else if topic.Class == topology.DeadLetter {
		return nil, failf(http.StatusNotFound, "dead letters have none of their own: name the topic that they were sent to")
	}
	return topic, nil
}

func (s *Server) letterRequest(r *http.Request) (request *replay.Request, err error) {
	request = &replay.Request{}
	if request.Topic, err = s.letterParent(r); err != nil {
		return nil, err
	}
	parameters := r.URL.Query()
	if text := parameters.Get("allow_partial"); text != "" {
		if request.AllowPartial, err = query.ParseTruth(text); err != nil {
			return nil, failf(http.StatusBadRequest, "allow_partial: %w", err)
		}
	}
	request.Sender, request.Bytes = parameters.Get("sender"), parameters.Has("bytes")
	if len(parameters["sender"]) > 1 {
		return nil, failf(http.StatusBadRequest, "sender is given more than once, and a replay takes one")
	} else if request.Sender != "" && !s.Principals().Has(request.Sender) {
		return nil, failf(http.StatusBadRequest, "sender: the config has no principal named %.256q", request.Sender)
	}
	return request, nil
}

func (s *Server) listLetters(w http.ResponseWriter, r *http.Request) error {
	request, err := s.letterRequest(r)
	if err != nil {
		return err
	}
	listing, lacks, err := s.Letters.List(r.Context(), request)
	if err != nil {
		return err
	}
	warnOf(w, lacks)
	return reply(w, http.StatusOK, listing)
}

func (s *Server) listBacklogs(w http.ResponseWriter, r *http.Request) error {
	request, err := s.letterRequest(r)
	if err != nil {
		return err
	}
	topics := slices.DeleteFunc(append(slices.Clone(s.topology().Topics()), nil), func(topic *topology.Topic) bool {
		hasNone := topic != nil && s.topology().Lookup(topology.DeadLetterName(topic.Name)) == nil
		return hasNone || !callerOf(r).May(access.ListLetters, topic)
	})
	backlogs, lacks, err := s.Letters.Backlogs(r.Context(), topics, request.AllowPartial)
	if err != nil {
		return err
	}
	warnOf(w, lacks)
	return reply(w, http.StatusOK, backlogs)
}

func (s *Server) replayLetters(w http.ResponseWriter, r *http.Request) error {
	request, err := s.letterRequest(r)
	if err != nil {
		return err
	}
	result, lacks, err := s.Letters.Replay(r.Context(), request)
	if err != nil {
		return err
	}
	warnOf(w, lacks)
	return reply(w, http.StatusOK, result)
}

func warnOf(w http.ResponseWriter, lacks []loss.Lack) {
	const mostWarnings = 20
	for _, lack := range lacks[:min(len(lacks), mostWarnings)] {
		w.Header().Add(WarningHeader, lack.Text)
	}
}
