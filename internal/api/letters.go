package api

import (
	"context"
	"net/http"
	"time"

	"github.com/ingestd/ingestd/internal/deadletter"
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
	listing, err := s.Queues.List(r.Context(), topic)
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, listing)
}

func (s *Server) replayLetters(w http.ResponseWriter, r *http.Request) error {
	topic, err := s.letterTopic(r)
	if err != nil {
		return err
	}
	result, err := s.Queues.Replay(r.Context(), topic, s.resend)
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, result)
}

// resend reads letters under today's config, as of their first arrival: that is the time, and the shot, of a sample that gave none.
func (s *Server) resend(ctx context.Context, letters []*deadletter.Letter) (refused int, err error) {
	batch := s.Intake.NewReplay()
	for _, letter := range letters {
		batch.Origin, batch.Stored = letter.Origin, letter.Stored
		if err := s.read(ctx, batch, letter.Value, time.Unix(0, letter.Arrival)); err != nil {
			return 0, err
		}
	}
	batch.Origin.Feed = "replay"
	return batch.Refused, batch.Commit(ctx)
}
