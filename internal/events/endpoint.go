package events

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/kafka/cloudevent"
)

const longestBackoff, longestWait = time.Minute, 24 * time.Hour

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

// busyError is an endpoint's request that nothing is posted to it for a while.
type busyError time.Duration

func (e busyError) Error() string {
	return fmt.Sprintf("the endpoint answered 429 Too Many Requests, and asks for a wait of %s", time.Duration(e).Round(time.Second))
}

// retryAfter reads a count of seconds or a date, and reports whether the header was either.
func retryAfter(header string) (time.Duration, bool) {
	if seconds, err := strconv.ParseUint(header, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	at, err := http.ParseTime(header)
	return max(time.Until(at), 0), err == nil
}

// retry posts until the endpoint takes an event, and returns the last attempt's error. It calls failed with the error of each post.
// All topics of a subscription share busyUntil, before which none posts. A wait that the endpoint asks for uses up no attempt.
func (s *Subscription) retry(ctx context.Context, post func() error, busyUntil *atomic.Int64, failed func(error)) (err error) {
	for attempt, backoff := 1, s.Backoff; ; {
		for time.Now().UnixNano() < busyUntil.Load() {
			if !sleep.For(ctx, time.Until(time.Unix(0, busyUntil.Load()))) {
				return context.Cause(ctx)
			}
		}
		if err = post(); err == nil || ctx.Err() != nil {
			return err
		}
		if wait, busy := errors.AsType[busyError](err); busy {
			busyUntil.Store(max(busyUntil.Load(), time.Now().Add(max(min(time.Duration(wait), longestWait), s.Backoff)).UnixNano()))
			failed(err)
			continue
		}
		if failed(err); attempt >= s.Attempts || !sleep.For(ctx, backoff) {
			return err
		}
		attempt, backoff = attempt+1, min(2*backoff, longestBackoff)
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
	if wait, told := retryAfter(response.Header.Get("Retry-After")); told && response.StatusCode == http.StatusTooManyRequests {
		return busyError(wait)
	} else if response.StatusCode/100 != 2 {
		return fmt.Errorf("the endpoint answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return nil
}
