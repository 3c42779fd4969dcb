package api

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/gzip"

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

const (
	// Only a few large bodies are in memory at once; the others wait their turn.
	largeBody, mostLargeBodies = 256 << 10, 2
	bodyTimeout                = time.Minute
)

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
	batch := s.newBatch(r, origin)
	body, release, err := s.readWhole(w, r, batch)
	defer release()
	if err != nil {
		return err
	}
	return noContent(w, s.store(r.Context(), batch, read, body, item))
}

func (s *Server) readWhole(w http.ResponseWriter, r *http.Request, batch *ingest.Batch) (body []byte, release func(), err error) {
	return s.readBody(w, r, batch.Limits().BodySize, "limits.body_size: send it in parts")
}

func (s *Server) store(ctx context.Context, batch *ingest.Batch, read bodyReader, body []byte, item string) error {
	s.Intake.Metrics.FeedBytes.WithLabelValues(Feed).Add(float64(len(body)))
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

// readRecordBody is readBody for a body that becomes one record. The caller may keep it.
func (s *Server) readRecordBody(w http.ResponseWriter, r *http.Request, limit int, limitName string) ([]byte, error) {
	body, release, err := s.readBody(w, r, limit, limitName)
	defer release()
	return bytes.Clone(body), err
}

// spareBodies has the memory of large bodies, which is quicker to use again than new memory is.
var spareBodies = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// readBody reads a whole body before any of it is used, so that one cut short stores nothing. The body lasts until release is called.
func (s *Server) readBody(w http.ResponseWriter, r *http.Request, limit int, limitName string) (body []byte, release func(), err error) {
	release = func() {}
	tooLarge := func() error {
		return failf(http.StatusRequestEntityTooLarge, "the body is larger than %d bytes, which is %s", limit, limitName)
	}
	if r.ContentLength > int64(limit) {
		return nil, release, tooLarge()
	}
	allowTime := func() { _ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout)) }
	allowTime()
	source, err := inflate(r)
	if err != nil {
		return nil, release, err
	}
	buffer := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), largeBody)+bytes.MinRead))
	if _, err = buffer.ReadFrom(io.LimitReader(source, largeBody)); err == nil && buffer.Len() == largeBody {
		select {
		case s.largeBodies <- struct{}{}:
		case <-r.Context().Done():
			return nil, release, r.Context().Err()
		}
		start := buffer.Bytes()
		buffer = spareBodies.Get().(*bytes.Buffer)
		release = func() {
			buffer.Reset()
			spareBodies.Put(buffer)
			<-s.largeBodies
		}
		allowTime()
		buffer.Write(start)
		buffer.Grow(max(int(r.ContentLength)-largeBody, 0) + bytes.MinRead)
		_, err = buffer.ReadFrom(io.LimitReader(source, int64(limit+1-largeBody)))
	}
	switch {
	case err != nil:
		return nil, release, failf(http.StatusBadRequest, "the body could not be read, and nothing was stored: %w", err)
	case buffer.Len() > limit:
		return nil, release, tooLarge()
	}
	return buffer.Bytes(), release, nil
}

func inflate(r *http.Request) (io.Reader, error) {
	switch encoding := strings.ToLower(r.Header.Get("Content-Encoding")); encoding {
	case "", "identity":
		return r.Body, nil
	case "gzip":
		inflated, err := gzip.NewReader(r.Body)
		if err != nil {
			return nil, failf(http.StatusBadRequest, "the body is not gzip, although its Content-Encoding says so: %w", err)
		}
		return inflated, nil
	default:
		return nil, failf(http.StatusUnsupportedMediaType, "the Content-Encoding %.64q is not supported: send gzip, or none", encoding)
	}
}
