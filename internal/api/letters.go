package api

import (
	"errors"
	"net/http"

	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
)

// letterParent takes a topic's name or its dead-letter topic's, and returns the former: nil for unrouted.
func (s *Server) letterParent(r *http.Request) (*topology.Topic, error) {
	name, _ := topology.DeadLetterParent(r.PathValue("topic"))
	if name == "" || name == "unrouted" {
		return nil, nil
	}
	topic, err := s.topology().Find(name)
	if err != nil {
		return nil, failf(http.StatusNotFound, "%w; letters of no topic are under unrouted", err)
	} else if topic.Class == topology.DeadLetter {
		return nil, failf(http.StatusNotFound, "dead letters have none of their own")
	}
	return topic, nil
}

// letterTopic returns the parent's name, or "", once its latest letters are in Kafka.
func (s *Server) letterTopic(r *http.Request) (name string, err error) {
	parent, err := s.letterParent(r)
	if err != nil {
		return "", err
	} else if parent != nil {
		name = parent.Name
	}
	s.Daemon.Settle(r.Context(), name) // stale updates are found while publishing
	s.Daemon.Settle(r.Context(), topology.DeadLetterName(name))
	return name, nil
}

func (s *Server) listLetters(w http.ResponseWriter, r *http.Request) error {
	topic, err := s.letterTopic(r)
	if err != nil {
		return err
	}
	listing, err := deadletter.List(topology.DeadLetterName(topic), func(func(*deadletter.Letter, record.Stamp) error) error { return errors.ErrUnsupported }, nil)
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, listing)
}

func (s *Server) replayLetters(http.ResponseWriter, *http.Request) error {
	return errors.ErrUnsupported
}
