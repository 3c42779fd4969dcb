package api

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/linefeed"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/topology/access"
	"github.com/ingestd/ingestd/internal/wire/lineproto"
)

// Feed is the name that samples sent to a route have in metrics and dead letters.
const Feed = record.HTTPFeed

func (s *Server) writeLines(w http.ResponseWriter, r *http.Request) error {
	w.Header().Set(influxVersionHeader, influxVersion)
	precision, err := lineproto.ParsePrecision(r.URL.Query().Get("precision"))
	if err != nil {
		return failf(http.StatusBadRequest, "%w", err)
	}
	return s.write(w, r, linefeed.ReadBody, "line", record.Origin{Feed: Feed, Format: record.LineProtocolFormat, Precision: int64(precision)})
}

// senderOf returns the principal to record in a request's dead letters, or "" on a daemon without principals.
func senderOf(r *http.Request) string {
	if caller := callerOf(r); caller != access.Anyone {
		return caller.Name
	}
	return ""
}

func (s *Server) newBatch(r *http.Request, origin record.Origin) *ingest.Batch {
	origin.Sender = senderOf(r)
	batch := s.Intake.NewBatch(origin)
	batch.Permit = func(topic *topology.Topic) error {
		if caller := callerOf(r); !caller.May(access.Write, topic) {
			return forbidden(caller, access.Write, topic.Name)
		}
		return nil
	}
	return batch
}

func (s *Server) write(w http.ResponseWriter, r *http.Request, read bodyReader, item string, origin record.Origin) error {
	return noContent(w, s.withBody(r, origin, func(batch *ingest.Batch, body []byte) error {
		return store(r.Context(), batch, read, body, item)
	}))
}

// withBody receives a request's body, waits for a turn, and has the body stored through a batch. How much memory that takes
// shows only meanwhile. If it is more than there is, the request waits for a larger turn, and is read again.
func (s *Server) withBody(r *http.Request, origin record.Origin, store func(*ingest.Batch, []byte) error) error {
	const leastTurn, firstGuess, largestGuess, growth = 256 << 10, 64, 48 << 20, 4
	received, err := s.receive(r, s.Intake.Rules().Limits.BodySize, "limits.body_size: send it in parts")
	defer received.release()
	if err != nil {
		return err
	}
	s.Intake.Metrics.FeedBytes.WithLabelValues(Feed).Add(float64(received.size()))
	for room := int64(min(leastTurn+firstGuess*received.size(), largestGuess)); ; room *= growth {
		batch := s.newBatch(r, origin)
		if err := s.storeInTurn(r.Context(), received, room, batch, store); !errors.Is(err, ingest.ErrCramped) {
			return err
		}
	}
}

func (s *Server) storeInTurn(ctx context.Context, received *body, room int64, batch *ingest.Batch, store func(*ingest.Batch, []byte) error) error {
	turn, err := s.awaitTurn(ctx, memory.Posts, received.roomNeeded()+room)
	if err != nil {
		return err
	}
	defer turn.Release()
	if s.Intake.Memory.Contended() { // a flood of requests would take the cores from a pulse
		s.Intake.Spool.AwaitCalm(ctx)
	}
	batch.Turn, batch.BodyRoom = turn, received.roomNeeded()
	batch.Written = func() {
		received.release()
		turn.Release()
	}
	data, err := received.bytes()
	if err != nil {
		return err
	}
	return store(batch, data)
}

func store(ctx context.Context, batch *ingest.Batch, read bodyReader, body []byte, item string) error {
	if err := read(ctx, batch, bytes.TrimPrefix(body, []byte("\uFEFF")), time.Now()); err != nil {
		return err
	}
	return commit(ctx, batch, item)
}

// commit makes a batch durable, and returns its refusals as an error. Item is the word for one refused input, such as
// "line".
func commit(ctx context.Context, batch *ingest.Batch, item string) error {
	if err := batch.Commit(ctx); err != nil || batch.Refused == 0 {
		return err
	}
	first := batch.Refusals[0]
	refused := &statusError{status: http.StatusBadRequest, error: describeRefusals(batch, item), refused: batch.Refused, refusals: batch.Refusals}
	if batch.Origin.Target != "" && first.Reason == deadletter.UndeclaredTopic {
		refused.status, refused.error = http.StatusNotFound, errors.New(first.Detail)
	} else if batch.Origin.Target != "" && first.Reason == deadletter.NotWritable {
		refused.status, refused.error = http.StatusForbidden, errors.New(first.Detail)
	}
	return refused
}

// describeRefusals returns the error for a batch's refusals. The words "partial write" tell InfluxDB's clients not to send
// the rest again.
func describeRefusals(batch *ingest.Batch, item string) error {
	if first := batch.Refusals[0]; first.Item == 0 {
		return fmt.Errorf("nothing was stored, and the whole body is a dead letter: %s", first.Detail)
	}
	var text strings.Builder
	fmt.Fprintf(&text, "partial write: %d set aside as dead letters, and the rest stored", batch.Refused)
	for _, refusal := range batch.Refusals {
		fmt.Fprintf(&text, "; %s %d: %s", item, refusal.Item, refusal.Detail)
	}
	return errors.New(text.String())
}
