package api

import (
	"bytes"
	"net/http"
	"slices"
	"strings"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/query/delivery"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/topology/access"
)

func (s *Server) showDelivery(w http.ResponseWriter, r *http.Request) error {
	shots, err := s.shotsTopic(r)
	if err != nil {
		return err
	}
	if r.PathValue("id") == "" {
		return s.streaming(listBytes, s.listShots)(w, r)
	}
	report, err := s.encodedReport(r, shots.Machine())
	if err != nil {
		return err
	}
	return s.holding(memory.Reports, func() int64 { return int64(report.Cap()) }, func(w http.ResponseWriter, _ *http.Request) error {
		w.Header().Set("Content-Type", "application/json")
		_, _ = report.WriteTo(w) // only a caller that has left makes it fail
		return nil
	})(w, r)
}

// encodedReport works in a turn, so that only the text stays in memory while the caller reads it.
func (s *Server) encodedReport(r *http.Request, machine string) (*bytes.Buffer, error) {
	turn, err := s.awaitTurn(r.Context(), memory.Reports, s.Intake.Memory.Step())
	if err != nil {
		return nil, err
	}
	defer turn.Release()
	report, err := s.Deliveries.Report(r.Context(), machine, r.PathValue("id"), func(topic *topology.Topic) bool {
		return callerOf(r).May(access.Read, topic)
	})
	if err != nil {
		return nil, err
	}
	shown, pages := *report, s.Catalogues.Of(machine) // the report may be shared
	for _, lack := range pages.Lacks(r.Context()) {
		shown.Warnings = append(slices.Clip(shown.Warnings), lack.Text)
	}
	shown.Page = pages.Page(shown.ID)
	var text bytes.Buffer
	return &text, writeJSON(&text, shown)
}

// Gone is the body of a request that marks a feed or some series as gone, so that later shots do not expect them.
type Gone struct {
	Feed   string            `json:"feed,omitempty"`
	Topic  string            `json:"topic,omitempty"`
	Key    string            `json:"key,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	Why    string            `json:"why"`
}

func (s *Server) markGone(w http.ResponseWriter, r *http.Request) error {
	const longestBody = 8 << 10
	shots, err := s.shotsTopic(r)
	if err != nil {
		return err
	}
	var body Gone
	if err := readJSON(w, r, longestBody, &body, `{"topic": "coil_current", "key": "PF4", "why": "it was removed"}`); err != nil {
		return err
	} else if strings.TrimSpace(body.Why) == "" {
		return failf(http.StatusBadRequest, "the body must have a why, and may have any of feed, topic, key and labels")
	}
	caller := callerOf(r)
	may := func(topic *topology.Topic) bool { return caller.May(access.Resolve, topic) }
	gone := delivery.Gone{Machine: shots.Machine(), Feed: body.Feed, Key: body.Key, Labels: body.Labels}
	if body.Topic != "" {
		topic, err := s.topology().Find(body.Topic)
		if err != nil {
			return failf(http.StatusNotFound, "%w", err)
		}
		if !may(topic) {
			return forbidden(caller, access.Resolve, topic.Name)
		}
		gone.Topic = topic.Name
	}
	covered, err := s.Deliveries.MarkGone(r.Context(), gone, caller.Name, body.Why, may)
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, covered)
}
