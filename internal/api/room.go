package api

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/ingestd/ingestd/internal/base/memory"
)

func (s *Server) awaitTurn(ctx context.Context, use memory.Use, bytes int64) (*memory.Hold, error) {
	ctx, cancel := memory.WithPatience(ctx)
	defer cancel()
	return s.Intake.Memory.Reserve(ctx, use, bytes)
}

type holdsKey struct{}

// keepUntilEnd has a hold released once its request has been answered.
func keepUntilEnd(r *http.Request, hold *memory.Hold) {
	holds := r.Context().Value(holdsKey{}).(*[]*memory.Hold)
	*holds = append(*holds, hold)
}

// withinLimits cuts off a request whose body stalls, and releases its holds at its end.
func (s *Server) withinLimits(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var holds []*memory.Hold
		defer func() {
			for _, hold := range holds {
				hold.Release()
			}
		}()
		r = r.WithContext(context.WithValue(r.Context(), holdsKey{}, &holds))
		if r.Body != http.NoBody {
			body := &watchedBody{r.Body, http.NewResponseController(w), s.StallTime}
			body.allowTime() // also for a body that no route reads, since the server does that
			r.Body = body
		}
		handler.ServeHTTP(w, r)
	})
}

// watchedBody fails once nothing has come for some time.
type watchedBody struct {
	io.ReadCloser
	connection *http.ResponseController
	stallTime  time.Duration
}

func (b *watchedBody) allowTime() {
	_ = b.connection.SetReadDeadline(time.Now().Add(b.stallTime)) // if it is closed, the read says so
}

func (b *watchedBody) Read(into []byte) (int, error) {
	b.allowTime()
	n, err := b.ReadCloser.Read(into)
	if errors.Is(err, io.EOF) { // the server goes on reading to see whether the caller leaves, and that may take any time
		_ = b.connection.SetReadDeadline(time.Time{})
	}
	return n, err
}

// holding is for a route that takes some memory for as long as its caller takes to read the answer.
func (s *Server) holding(use memory.Use, bytes func() int64, handle route) route {
	return func(w http.ResponseWriter, r *http.Request) error {
		hold := s.Intake.Memory.Lasting(use)
		if !hold.Claim(bytes()) {
			return memory.ErrBusy
		}
		defer hold.Release()
		return handle(w, r)
	}
}

// reporting is holding for an answer that has a few lines for each topic.
func (s *Server) reporting(handle route) route {
	const leastBytes, topicBytes = 128 << 10, 2 << 10
	return s.holding(memory.Reports, func() int64 { return leastBytes + topicBytes*int64(len(s.topology().Topics())) }, handle)
}

// streaming is holding for an answer that passes through buffers of some size.
func (s *Server) streaming(bytes int64, handle route) route {
	return s.holding(memory.Reads, func() int64 { return bytes }, handle)
}

// inTurn is for a route that works in much memory, and then gives a short answer.
func (s *Server) inTurn(use memory.Use, handle route) route {
	return func(w http.ResponseWriter, r *http.Request) error {
		turn, err := s.awaitTurn(r.Context(), use, s.Intake.Memory.Step())
		if err != nil {
			return err
		}
		defer turn.Release()
		return handle(w, r)
	}
}
