package api

import (
	"errors"
	"mime"
	"net/http"
	"time"

	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka/cloudevent"
	"github.com/ingestd/ingestd/internal/kafka/record"
)

var eventOrigin = record.Origin{Feed: Feed, Format: record.CloudEventFormat}

func (s *Server) writeEvents(w http.ResponseWriter, r *http.Request) error {
	if mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); mediaType == cloudevent.Structured || mediaType == cloudevent.Batched {
		return s.write(w, r, s.Events.ReadBody, "event", eventOrigin)
	}
	_, err := s.writeConverted(r, func(body []byte) (*cloudevent.Event, error) {
		return cloudevent.FromBinary(r.Context(), r.Header, body)
	})
	return noContent(w, err)
}

func (s *Server) writeLegacyEvent(w http.ResponseWriter, r *http.Request) error {
	e, err := s.writeConverted(r, func(body []byte) (*cloudevent.Event, error) {
		return cloudevent.FromLegacy(r.PathValue("source"), body)
	})
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, map[string]string{"event-id": e.ID()})
}

// writeConverted converts an event to the structured form and stores it. In that form, a dead letter keeps the whole event
// for a replay.
func (s *Server) writeConverted(r *http.Request, convert func([]byte) (*cloudevent.Event, error)) (*cloudevent.Event, error) {
	body, err := s.readRecordBody(r, record.MaxValueSize, "more than an event can have")
	if err != nil {
		return nil, err
	}
	batch := s.newBatch(r, eventOrigin)
	e, err := convert(body)
	if err == nil {
		s.Intake.Metrics.FeedBytes.WithLabelValues(Feed).Add(float64(len(body)))
		return e, store(r.Context(), batch, s.Events.ReadBody, cloudevent.Text(e), "event")
	}
	reason := deadletter.Syntax
	if errors.Is(err, cloudevent.ErrTooLarge) {
		reason = deadletter.TooLarge
	}
	batch.Origin.Format = ""
	batch.Arrive(time.Now())
	batch.Refuse(nil, "", body, deadletter.Refuse(reason, "%v", err))
	return nil, commit(r.Context(), batch, "event")
}
