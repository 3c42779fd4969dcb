// Package cloudevent is the forms of an event: structured JSON, HTTP's binary mode, legacy JSON, and Kafka's record.
package cloudevent

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"strings"
	"unicode/utf8"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/ingestd/ingestd/internal/topology"
)

// Event is a CloudEvent.
type Event = event.Event

// OriginalType is the extension that keeps a type as it was sent, where that had to be cleaned.
const OriginalType = "originaltype"

// Media types of the structured modes.
const (
	Structured = event.ApplicationCloudEventsJSON
	Batched    = event.ApplicationCloudEventsBatchJSON
)

const largestAttributes = 16 << 10

// ErrTooLarge refuses an event that no record could hold.
var ErrTooLarge = fmt.Errorf("an event has at most %d bytes of data, %d of attributes, and %d in its subject",
	topology.OrdinarySampleBytes, largestAttributes, topology.MaxTextBytes)

// Parse reads and checks an event in the structured form. With an error, it may still know the type.
func Parse(text []byte) (*Event, error) {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(text, &members); err != nil || !utf8.Valid(text) {
		return &Event{}, errors.New("an event is a JSON object in UTF-8")
	}
	// The data goes round the SDK, which takes a type such as application/vnd.lab+json for text.
	e, data := &Event{}, members["data"]
	delete(members, "data")
	attributes, _ := json.Marshal(members) // they have just been read
	if err := e.UnmarshalJSON(attributes); err != nil {
		return &Event{}, oneLine(err)
	}
	if data != nil && e.DataBase64 {
		return e, errors.New("it has both data and data_base64")
	} else if data != nil {
		e.DataEncoded = data
	}
	for name, value := range e.Extensions() {
		// The SDK would cut off a fraction in silence.
		if _, number := value.(int32); number && bytes.ContainsAny(members[name], ".eE") {
			return e, fmt.Errorf("the extension %s is no integer: send it as a string", name)
		}
	}
	return e, check(e)
}

func check(e *Event) error {
	if err := e.Validate(); err != nil {
		return oneLine(err)
	}
	if e.SpecVersion() != event.CloudEventsVersionV1 {
		return fmt.Errorf("specversion is %s, and must be 1.0", e.SpecVersion())
	}
	if e.DataContentType() == "" {
		e.SetDataContentType(event.ApplicationJSON)
	}
	if data := e.Data(); len(data) > 0 && (!isJSON(e.DataContentType()) || !json.Valid(data) || !utf8.Valid(data)) {
		return fmt.Errorf("the data must be JSON in UTF-8, and of a JSON content type (it has %.64q)", e.DataContentType())
	}
	e.DataBase64 = false
	size := 0
	for name, value := range headersOf(e) {
		if size += len(name) + len(value); !utf8.ValidString(value) {
			return fmt.Errorf("%s is not UTF-8", name)
		}
	}
	if len(e.Data()) > topology.OrdinarySampleBytes || size > largestAttributes || len(Key(e)) > topology.MaxTextBytes {
		return ErrTooLarge
	}
	return nil
}

func isJSON(contentType string) bool {
	mediaType, _, _ := mime.ParseMediaType(contentType)
	return strings.HasSuffix(mediaType, "/json") || strings.HasSuffix(mediaType, "+json")
}

func oneLine(err error) error {
	return errors.New(strings.ReplaceAll(strings.TrimSpace(err.Error()), "\n", "; "))
}

// Text returns a checked event in the structured form, on one line.
func Text(e *Event) []byte {
	text, _ := Event{Context: e.Context}.MarshalJSON()
	if len(e.Data()) == 0 {
		return text
	}
	line := bytes.NewBuffer(append(bytes.TrimSuffix(text, []byte("}")), `,"data":`...))
	_ = json.Compact(line, e.Data()) // it is JSON
	return append(line.Bytes(), '}')
}
