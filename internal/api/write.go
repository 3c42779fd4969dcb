package api

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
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
	precision, err := lineproto.ParsePrecision(r.URL.Query().Get("precision"))
	return s.writeLinesAs(w, r, precision, true, err)
}

// writeLinesV3 has the two rules that InfluxDB 3 adds: it guesses the precision, and can store all of a body or none.
func (s *Server) writeLinesV3(w http.ResponseWriter, r *http.Request) (err error) {
	precision := time.Duration(lineproto.AutoPrecision)
	if name := r.URL.Query().Get("precision"); name != "" && name != "auto" {
		precision, err = lineproto.ParsePrecision(name)
	}
	partial, badFlag := strconv.ParseBool(cmp.Or(r.URL.Query().Get("accept_partial"), "true"))
	if badFlag != nil {
		err = errors.New("accept_partial is true or false")
	}
	return s.writeLinesAs(w, r, precision, partial, err)
}

func (s *Server) writeLinesAs(w http.ResponseWriter, r *http.Request, precision time.Duration, partial bool, badParameter error) error {
	w.Header().Set(influxVersionHeader, influxVersion)
	if badParameter != nil {
		return failf(http.StatusBadRequest, "%w", badParameter)
	}
	origin := record.Origin{Feed: Feed, Format: record.LineProtocolFormat, Precision: int64(precision)}
	err := s.withBody(r, origin, func(batch *ingest.Batch, body []byte) error {
		batch.AllOrNothing = !partial
		return store(r.Context(), batch, linefeed.ReadBody, body, "line")
	})
	if errors.Is(err, ingest.ErrTooMuch) {
		err = failf(http.StatusRequestEntityTooLarge, "%w", err)
	}
	return noContent(w, err)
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
	limit := s.limitOn(s.Intake.Rules().Limits.BodySize, "limits.body_size: send it in parts")
	if size := s.Intake.OneSampleBody(s.topology().Lookup(origin.Target)); size > limit.bytes && isArrow(r) {
		limit = bodyLimit{size, "enough for the largest sample that the topic and limits.memory allow: send one at a time"}
	}
	received, err := s.receive(r, limit)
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
	if batch.AllOrNothing && batch.Refused > 0 {
		refusal := deadletter.Refuse(batch.Refusals[0].Reason, "accept_partial=false asks for all or nothing%s", listRefusals(batch, item))
		batch.Discard()
		batch.Item, batch.Origin.Format = 0, "" // its sender mends it and sends it again, so no replay may store it too
		batch.Refuse(nil, "", body, refusal)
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
	return fmt.Errorf("partial write: %d set aside as dead letters, and the rest stored%s", batch.Refused, listRefusals(batch, item))
}

func listRefusals(batch *ingest.Batch, item string) string {
	var text strings.Builder
	for _, refusal := range batch.Refusals {
		fmt.Fprintf(&text, "; %s %d: %s", item, refusal.Item, refusal.Detail)
	}
	return text.String()
}
