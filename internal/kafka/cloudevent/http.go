package cloudevent

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/cloudevents/sdk-go/v2/binding"
	"github.com/cloudevents/sdk-go/v2/event"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	"github.com/cloudevents/sdk-go/v2/types"
)

// The binding has these percent-encoded in a header, which the SDK leaves to its callers.
var unsafeInHeader = regexp.MustCompile(`[^!#$&-~]`)

// A sender may instead quote a header's value as HTTP does, with a backslash before any character.
var quotedString, quotedPair = regexp.MustCompile(`^"((?:[^"\\]|\\.)*)"$`), regexp.MustCompile(`\\(.)`)

func recodeAttributes(header http.Header, recode func(string) string) {
	for name := range header {
		if strings.HasPrefix(name, "Ce-") {
			header.Set(name, recode(header.Get(name)))
		}
	}
}

// FromBinary reads and checks an event whose attributes are a request's headers.
func FromBinary(ctx context.Context, header http.Header, body []byte) (*Event, error) {
	if header.Get("Ce-Specversion") == "" {
		return nil, errors.New("this is no CloudEvent: send the header ce-specversion, or the Content-Type " + Structured)
	}
	header = header.Clone()
	recodeAttributes(header, func(value string) string {
		if parts := quotedString.FindStringSubmatch(value); parts != nil {
			value = quotedPair.ReplaceAllString(parts[1], "$1")
		}
		decoded, _ := url.PathUnescape(value) // some SDKs encode nothing, and then a % stands for itself
		return cmp.Or(decoded, value)
	})
	if header.Get("Content-Type") == "application/x-www-form-urlencoded" { // as curl says when told nothing
		header.Del("Content-Type")
	}
	e, err := binding.ToEvent(ctx, cehttp.NewMessage(header, io.NopCloser(bytes.NewReader(body))))
	if err != nil {
		return nil, oneLine(err)
	}
	return e, check(e)
}

// NewRequest returns a POST of an event in binary mode.
func NewRequest(ctx context.Context, address string, e *Event) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, nil)
	if err != nil {
		return nil, err
	}
	err = cehttp.WriteRequest(ctx, binding.ToMessage(e), request)
	recodeAttributes(request.Header, func(value string) string { return unsafeInHeader.ReplaceAllStringFunc(value, url.PathEscape) })
	return request, err
}

// FromLegacy converts and checks a legacy event of an application.
func FromLegacy(application string, body []byte) (*Event, error) {
	var legacy struct {
		Type    string          `json:"event-type"`
		Version string          `json:"event-type-version"`
		ID      string          `json:"event-id"`
		Time    string          `json:"event-time"`
		Data    json.RawMessage `json:"data"`
	}
	if err := json.Unmarshal(body, &legacy); err != nil {
		return nil, fmt.Errorf("a legacy event is a JSON object whose members, but for data, are text: %w", err)
	} else if legacy.Type == "" || legacy.Version == "" {
		return nil, errors.New("a legacy event needs event-type and event-type-version")
	}
	e := event.New()
	e.SetType(legacy.Type + "." + legacy.Version)
	e.SetSource(url.PathEscape(application))
	e.SetID(cmp.Or(legacy.ID, rand.Text()))
	if e.DataEncoded = legacy.Data; legacy.Time != "" {
		at, err := types.ParseTime(legacy.Time)
		if err != nil {
			return nil, fmt.Errorf("event-time is %.64q, and must be RFC 3339 with a zone", legacy.Time)
		}
		e.SetTime(at)
	}
	return &e, check(&e)
}
