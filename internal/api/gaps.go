package api

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/topology/access"
)

// listGaps lists the gaps of one topic, or of every topic that the caller may read.
func (s *Server) listGaps(w http.ResponseWriter, r *http.Request) error {
	topics := slices.Concat(s.topology().Topics(), s.Survey.Removed())
	if r.PathValue("topic") != "" {
		topic, err := s.gapTopic(r)
		if err != nil {
			return err
		}
		topics = []*topology.Topic{topic}
	}
	gaps := []loss.Gap{}
	for _, topic := range topics {
		if !maySeeGaps(callerOf(r), topic) {
			continue
		}
		if err := errors.Join(s.Survey.AwaitAudit(r.Context(), topic), s.Survey.Refresh(r.Context(), topic)); err != nil {
			return err
		}
		gaps = append(gaps, s.Survey.Gaps(topic)...)
	}
	return reply(w, http.StatusOK, gaps)
}

func maySeeGaps(caller *access.Principal, topic *topology.Topic) bool {
	if topic.Class == topology.DeadLetter {
		return caller.May(access.ListLetters, topic.Parent)
	}
	return caller.May(access.Read, topic)
}

// gapTopic returns the topic whose gaps a request is about. It may be one that was removed from the config.
func (s *Server) gapTopic(r *http.Request) (*topology.Topic, error) {
	name := r.PathValue("topic")
	if name == "unrouted" {
		return s.topology().Lookup(topology.Unrouted), nil
	}
	for _, removed := range s.Survey.Removed() {
		if removed.Name == name {
			return removed, nil
		}
	}
	return s.topicOf(r)
}

// gapOwner returns the topic whose rights apply to a request's gaps. For a dead-letter topic, that is the topic that the
// letters were sent to.
func (s *Server) gapOwner(r *http.Request) (*topology.Topic, error) {
	topic, err := s.gapTopic(r)
	if err == nil && topic.Class == topology.DeadLetter {
		return topic.Parent, nil
	}
	return topic, err
}

func (s *Server) acceptGaps(w http.ResponseWriter, r *http.Request) error {
	const longestBody = 8 << 10
	topic, err := s.gapTopic(r)
	if err != nil {
		return err
	}
	var body struct {
		Why string `json:"why"`
	}
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, longestBody)).Decode(&body); err != nil || strings.TrimSpace(body.Why) == "" {
		return failf(http.StatusBadRequest, `the body must give the reason that is kept with the gap, such as {"why": "the broker's disk failed"}`)
	}
	gaps, err := s.Survey.Accept(r.Context(), topic, callerOf(r).Name, body.Why)
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, append([]loss.Gap{}, gaps...))
}
