// Package api is the daemon's HTTP routes.
package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/base/formatversion"
	"github.com/ingestd/ingestd/internal/base/health"
	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/gate"
	"github.com/ingestd/ingestd/internal/gate/chain"
	"github.com/ingestd/ingestd/internal/gate/lineage"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/eventfeed"
	"github.com/ingestd/ingestd/internal/ingest/idempotency"
	"github.com/ingestd/ingestd/internal/ingest/replay"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/migrate"
	"github.com/ingestd/ingestd/internal/query"
	"github.com/ingestd/ingestd/internal/query/catalogue"
	"github.com/ingestd/ingestd/internal/query/correct"
	"github.com/ingestd/ingestd/internal/query/delivery"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/state"
	"github.com/ingestd/ingestd/internal/status"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/topology/access"
)

// Daemon is the operations that the routes need and that span several stages.
type Daemon interface {
	// Settle gives a topic's latest writes a moment to be published, so that a caller can read its own writes.
	Settle(ctx context.Context, topic string) (settled bool)
	// State returns the current state of one key of a state topic, or of all for "".
	State(ctx context.Context, topic, key string) (*state.Answer, error)
	Flush(ctx context.Context) error
	Status() *status.Report
	Ready() bool
}

// Server holds what the routes work with.
type Server struct {
	Daemon     Daemon
	Intake     *ingest.Intake
	Queries    *query.Engine
	Corrector  *correct.Corrector
	Catalogues *catalogue.Catalogues
	Shots      *shot.Registry
	Deliveries *delivery.Reporter
	Survey     *loss.Survey
	Adopter    *migrate.Adopter
	Cluster    *kafka.Cluster
	Events     *eventfeed.Feed
	Letters    *replay.Queues
	Receipts   *idempotency.Books
	Gate       *gate.Gate
	Audit      *chain.Audit
	Principals func() *access.Table
	Lineage    *lineage.Reader
	Health     *health.Board
	// Without principals, the routes answer to the names in Hosts. With OpenAccess and no such names, they answer to any.
	Hosts      []string
	OpenAccess bool
	// Ingests and Serves say whether the daemon takes samples, and whether it answers reads.
	Ingests, Serves bool

	// StallTime is how long a caller may send nothing of a body, or take nothing of an answer.
	StallTime time.Duration

	tails       chan struct{}
	connections atomic.Int64
}

// A route returns an error only before it has written anything.
type route func(http.ResponseWriter, *http.Request) error

// Failure is the body of every error. Message repeats Error, for InfluxDB 2's clients.
type Failure struct {
	Error   string `json:"error"`
	Message string `json:"message"`
	// Incomplete marks an answer that was refused because it may lack stored samples.
	Incomplete bool `json:"incomplete,omitempty"`
	// Busy marks a request that found no memory. Nothing of it was done, so it can be sent again.
	Busy     bool             `json:"busy,omitempty"`
	Refused  int              `json:"refused,omitempty"`
	Refusals []ingest.Refusal `json:"refusals,omitempty"`
}

type statusError struct {
	status int
	error
	// refused counts the request's dead letters, and refusals has the first few.
	refused  int
	refusals []ingest.Refusal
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
	failure := Failure{Error: err.Error(), Message: err.Error(), Busy: errors.Is(err, memory.ErrBusy)}
	_, failure.Incomplete = errors.AsType[*loss.IncompleteError](err)
	if known, isKnown := errors.AsType[*statusError](err); isKnown {
		failure.Refused, failure.Refusals = known.refused, known.refusals
	}
	code := statusOf(err)
	if code == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	_ = reply(w, code, failure)
}

var statusOfCause = map[loss.Cause]int{
	loss.Pending: http.StatusServiceUnavailable, loss.Ambiguous: http.StatusConflict, loss.Lost: http.StatusConflict, loss.Unreadable: http.StatusInternalServerError,
}

func statusOf(err error) int {
	if known, isKnown := errors.AsType[*statusError](err); isKnown {
		return known.status
	}
	if incomplete, isIncomplete := errors.AsType[*loss.IncompleteError](err); isIncomplete {
		return statusOfCause[incomplete.Cause()]
	}
	switch {
	case errors.Is(err, query.ErrInvalid), errors.Is(err, query.ErrTooMany), errors.Is(err, shot.ErrInvalid),
		errors.Is(err, correct.ErrRefused), errors.Is(err, catalogue.ErrInvalid), errors.Is(err, archive.ErrEntryTooLarge):
		return http.StatusBadRequest
	case errors.Is(err, query.ErrNotFound), errors.Is(err, lineage.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, coldfile.ErrDamaged), errors.Is(err, formatversion.ErrNewer):
		return http.StatusInternalServerError
	}
	return http.StatusServiceUnavailable // what is left is Kafka, the store or the spool, and may well work later
}

func reply(w http.ResponseWriter, status int, body any) error {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = writeJSON(w, body) // only a caller that has left makes it fail
	return nil
}

func writeJSON(out io.Writer, body any) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(body)
}

// readJSON refuses a member that the body should not have, since a misspelled one would otherwise be left out in silence.
// The example is of a sound body.
func readJSON(w http.ResponseWriter, r *http.Request, longest int64, body any, example string) error {
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, longest))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(body); err != nil {
		return failf(http.StatusBadRequest, "the body must be JSON such as %s, of at most %d bytes: %w", example, longest, err)
	}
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
