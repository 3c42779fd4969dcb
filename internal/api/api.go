// Package api is the daemon's HTTP routes.
package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/query"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/state"
	"github.com/ingestd/ingestd/internal/topology"
)

// Daemon is what the routes need that spans the stages.
type Daemon interface {
	// Settle gives a topic's latest writes a moment to be published, so that a caller reads its own.
	Settle(ctx context.Context, topic string)
	// State returns a state topic's table, as current as Kafka allows, and a warning if that is not current.
	State(ctx context.Context, topic string) (table *state.Table, warning string, err error)
	// RefreshShots picks up what other daemons have announced.
	RefreshShots(ctx context.Context, machine string)
	Flush(ctx context.Context) error
	Status() *Status
	Ready() bool
}

// Server holds what the routes work with.
type Server struct {
	Daemon  Daemon
	Intake  *ingest.Intake
	Queries *query.Engine
	Shots   *shot.Registry
	Queues  *deadletter.Queues
	// Ingests and Serves say whether the daemon takes samples, and whether it answers reads.
	Ingests, Serves bool

	largeBodies chan struct{}
}

// A route returns an error only before it has written anything.
type route func(http.ResponseWriter, *http.Request) error

// Handler returns every route.
func (s *Server) Handler() http.Handler {
	s.largeBodies = make(chan struct{}, mostLargeBodies)
	ingests, serves := needs(s.Ingests, "ingest"), needs(s.Serves, "serve")
	mux := http.NewServeMux()
	for pattern, handle := range map[string]route{
		"POST /write":           ingests(s.writeLines),
		"POST /api/v2/write":    ingests(s.writeLines),
		"POST /api/v3/write_lp": ingests(s.writeLines),
		"GET /ping":             influxPing,
		"GET /health":           influxHealth,
		"GET /ready":            influxReady,
		"GET /query":            influxQuery,
		"POST /query":           influxQuery,

		"POST /v1/samples/{topic}":          ingests(s.writeRows),
		"GET /v1/samples/{topic}":           serves(s.readSamples),
		"GET /v1/state/{topic}":             serves(s.listState),
		"GET /v1/state/{topic}/{key...}":    serves(s.getState),
		"DELETE /v1/state/{topic}/{key...}": ingests(s.deleteState),
		"GET /v1/shots/{machine}":           s.listShots,
		"PUT /v1/shots/{machine}/{id...}":   s.announceShot,
		"GET /v1/dlq/{topic}":               s.listLetters,
		"POST /v1/dlq/{topic}/replay":       ingests(s.replayLetters),
		"POST /v1/flush":                    s.flush,
		"GET /v1/status":                    s.status,
		"GET /v1/topology":                  s.describeTopology,
		"GET /healthz":                      say("ok\n"),
		"GET /readyz":                       s.ready,
		"GET /{$}":                          say("ingestd: see /v1/status, /v1/topology and /metrics\n"),
	} {
		mux.Handle(pattern, handle)
	}
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.Intake.Metrics.Registry, promhttp.HandlerOpts{}))
	// A web page in a user's browser must not be able to write to a daemon on loopback.
	return http.NewCrossOriginProtection().Handler(mux)
}

func needs(runs bool, service string) func(route) route {
	return func(handle route) route {
		if runs {
			return handle
		}
		return func(http.ResponseWriter, *http.Request) error {
			return failf(http.StatusNotFound, "this daemon does not run the %s service", service)
		}
	}
}

// Failure is the body of every error. Message repeats Error, for InfluxDB 2's clients.
type Failure struct {
	Error    string           `json:"error"`
	Message  string           `json:"message"`
	Refused  int              `json:"refused,omitempty"`
	Refusals []ingest.Refusal `json:"refusals,omitempty"`
}

type statusError struct {
	status int
	error
	batch *ingest.Batch
}

func failf(status int, format string, args ...any) error {
	return &statusError{status: status, error: fmt.Errorf(format, args...)}
}

func (handle route) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	err := handle(w, r)
	if err == nil {
		return
	}
	// What is not the caller's fault may well work later.
	status, failure := http.StatusServiceUnavailable, Failure{Error: err.Error(), Message: err.Error()}
	known, isKnown := errors.AsType[*statusError](err)
	switch {
	case isKnown:
		if status = known.status; known.batch != nil {
			failure.Refused, failure.Refusals = known.batch.Refused, known.batch.Refusals
		}
	case errors.Is(err, query.ErrInvalid), errors.Is(err, shot.ErrInvalid):
		status = http.StatusBadRequest
	case errors.Is(err, query.ErrNotFound):
		status = http.StatusNotFound
	default:
		w.Header().Set("Retry-After", "1")
	}
	_ = reply(w, status, failure)
}

func reply(w http.ResponseWriter, status int, body any) error {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(body) // only a caller that has left makes it fail
	return nil
}

func say(text string) route {
	return func(w http.ResponseWriter, _ *http.Request) error {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		fmt.Fprint(w, text)
		return nil
	}
}

func noContent(w http.ResponseWriter, err error) error {
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

func (s *Server) topology() *topology.Topology { return s.Intake.Rules().Topology }

func (s *Server) topicOf(r *http.Request) (*topology.Topic, error) {
	topic, err := s.topology().Find(r.PathValue("topic"))
	if err != nil {
		return nil, failf(http.StatusNotFound, "%w", err)
	}
	return topic, nil
}
