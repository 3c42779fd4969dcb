package events

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/kafka/cloudevent"
)

const longestBackoff = time.Minute

// Subscription sends the events of some topics to an endpoint.
type Subscription struct {
	Name   string
	Topics []string
	// URL and Token may be secret.
	URL, Token       string
	Attempts         int
	Timeout, Backoff time.Duration
}

// Following a redirect would turn the POST into a GET, whose success delivers nothing.
var client = http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// deliver tries until the endpoint takes an event, and returns the last attempt's error. It calls failed with the error of each attempt.
func (s *Subscription) deliver(ctx context.Context, e *cloudevent.Event, failed func(error)) (err error) {
	for attempt, backoff := 1, s.Backoff; ; attempt, backoff = attempt+1, min(2*backoff, longestBackoff) {
		if err = s.post(ctx, e); err == nil || ctx.Err() != nil {
			return err
		}
		failed(err)
		if attempt >= s.Attempts || !sleep.For(ctx, backoff) {
			return err
		}
	}
}

func (s *Subscription) post(ctx context.Context, e *cloudevent.Event) error {
	const longestAnswer = 64 << 10
	ctx, cancel := context.WithTimeoutCause(ctx, s.Timeout, fmt.Errorf("timed out after %s", s.Timeout))
	defer cancel()
	request, err := cloudevent.NewRequest(ctx, s.URL, e)
	if err != nil {
		return err
	}
	if s.Token != "" {
		request.Header.Set("Authorization", "Bearer "+s.Token)
	}
	response, err := client.Do(request)
	if quotingURL, is := errors.AsType[*url.Error](err); is {
		return fmt.Errorf("no answer from the endpoint: %w", quotingURL.Err)
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, longestAnswer) // so that the connection can be used again
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the endpoint answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return nil
}
