package cloudevent

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cloudevents/sdk-go/v2/binding/spec"
	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/cloudevents/sdk-go/v2/types"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
)

const headerPrefix = "ce_"

// Headers that tell a repeated event.
const (
	SourceHeader = headerPrefix + "source"
	IDHeader     = headerPrefix + "id"
)

// Key returns what an event is ordered by.
func Key(e *Event) string {
	partitionKey, _ := e.Extensions()["partitionkey"].(string)
	return cmp.Or(e.Subject(), partitionKey, e.Source())
}

func headersOf(e *Event) map[string]string {
	headers := map[string]string{record.ContentTypeHeader: e.DataContentType()}
	for _, attribute := range spec.V1.Attributes() {
		if value := attribute.Get(e.Context); value != nil && attribute.Kind() != spec.DataContentType {
			headers[headerPrefix+attribute.Name()], _ = types.Format(value) // the SDK has checked its type
		}
	}
	for name, value := range e.Extensions() {
		headers[headerPrefix+name], _ = types.Format(value)
	}
	return headers
}

// Record returns the key, the value and the headers of a checked event, in the binary mode of the Kafka binding.
func Record(e *Event) (key string, value []byte, headers map[string]string) {
	return Key(e), e.Data(), headersOf(e)
}

// FromRecord reads an event in either mode, since others may write to Kafka too. It must be of its topic's type.
func FromRecord(r *kgo.Record) (e *Event, err error) {
	if strings.HasPrefix(record.Header(r, record.ContentTypeHeader), Structured) {
		e, err = Parse(r.Value)
	} else {
		e, err = fromHeaders(r)
	}
	if err == nil && topology.Clean(e.Type()) != r.Topic {
		err = fmt.Errorf("its type is %.256q, and not that of its topic", e.Type())
	}
	return e, err
}

func fromHeaders(r *kgo.Record) (*Event, error) {
	e := event.New()
	if version := record.Header(r, headerPrefix+"specversion"); version != e.SpecVersion() {
		return nil, fmt.Errorf("it is no CloudEvent 1.0: its ce_specversion is %.16q", version)
	}
	for _, header := range r.Headers {
		if name, isAttribute := strings.CutPrefix(header.Key, headerPrefix); isAttribute {
			if err := spec.V1.SetAttribute(e.Context, name, string(header.Value)); err != nil {
				return nil, fmt.Errorf("%.64s: %w", header.Key, err)
			}
		}
	}
	if e.SetDataContentType(record.Header(r, record.ContentTypeHeader)); len(r.Value) > 0 {
		e.DataEncoded = slices.Clone(r.Value)
	}
	return &e, check(&e)
}
