package api_test

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/api"
	"github.com/ingestd/ingestd/internal/base/testenv"
)

type event = map[string]any

// emit posts a batch. What an event leaves out is taken from a valid one.
func (s *site) emit(events ...event) (status int, failure api.Failure) {
	var batch []event
	for _, changes := range events {
		whole := event{"specversion": "1.0", "source": "tests", "type": "m.door.opened", "id": "1"}
		maps.Copy(whole, changes)
		batch = append(batch, whole)
	}
	body, err := json.Marshal(batch)
	testenv.Must(s.T, err)
	answer := s.Try(http.MethodPost, "/v1/events", string(body), "Content-Type", "application/cloudevents-batch+json")
	if answer.Body != "" {
		testenv.Must(s.T, json.Unmarshal([]byte(answer.Body), &failure))
	}
	return answer.Status, failure
}

func (s *site) expectEvents(topic string, want ...string) {
	s.T.Helper()
	var got []string
	for _, each := range s.records(topic) {
		got = append(got, each.Headers["ce_source"]+"/"+each.Headers["ce_id"])
	}
	if !slices.Equal(got, want) {
		s.T.Errorf("%s has the events %q, want %q", topic, got, want)
	}
}

func TestARepeatedEventIsStoredOnceAcrossARestart(t *testing.T) {
	s := startSite(t, "")
	s.emit(event{}, event{})
	s.emit(event{"source": "another"})
	s.Restart()
	if status, _ := s.emit(event{}); status != http.StatusNoContent {
		t.Errorf("a repeat got %d", status)
	}
	s.expectEvents("m.door.opened", "tests/1", "another/1")
}

func TestBadEventsAreDeadLettersAndTheRestOfTheirBatchIsKept(t *testing.T) {
	s := startSite(t, "")
	causes := []string{
		"add `\"m.door.closed\": {class: event}` under topics", "takes no events from senders", "measurement topic",
		"id", "must be JSON", "send it as a string", "must be 1.0", "at most",
	}
	status, failure := s.emit(
		event{"type": "m.door.closed"}, event{"type": ownEvent}, event{"type": "coils"},
		event{"id": ""}, event{"datacontenttype": "text/plain", "data": "hello"}, event{"gain": 1.5}, event{"specversion": "0.3"},
		event{"data": strings.Repeat("x", 800_000)}, event{"id": "good"}, event{"id": "good"},
	)
	if status != http.StatusBadRequest || len(failure.Refusals) != len(causes) {
		t.Fatalf("got %d with %+v", status, failure)
	}
	for i, cause := range causes {
		if detail := failure.Refusals[i].Detail; !strings.Contains(detail, cause) {
			t.Errorf("refusal %d is %q, want %q", i, detail, cause)
		}
	}
	for body, cause := range map[string]string{"[7]": "JSON object", "[null]": "CloudEvent"} {
		expect(t, s.Try(http.MethodPost, "/v1/events", body, "Content-Type", "application/cloudevents-batch+json"), http.StatusBadRequest, cause)
	}
	expect(t, s.Try(http.MethodPost, "/v1/events", `{"id": "1"}`, "Content-Type", "application/json"), http.StatusBadRequest, "ce-specversion")
	s.expectEvents("m.door.opened", "tests/good")

	s.Configure(topics + "  m.door.closed: {class: event}\n")
	s.Reload(t.Context())
	s.Call(http.MethodPost, "/v1/dlq/unrouted/replay", "")
	s.expectEvents("m.door.closed", "tests/1")
}

func TestALegacyEventIsConverted(t *testing.T) {
	s := startSite(t, "  order.created.v1: {class: event, naming: versioned}\n")
	post := func(more string) string {
		return `{"event-type": "order.created", "event-id": "7", "data": {"total": 3}, ` + more + "}"
	}
	const route = "/v1/legacy-events/commerce"
	expect(t, s.Try(http.MethodPost, route, post(`"event-type-version": "v1", "event-time": "2025-03-01T12:00:00Z"`)), http.StatusOK, `{"event-id":"7"}`)
	s.Refused(http.MethodPost, route, post(`"event-type-version": "v1", "event-time": "noon"`), http.StatusBadRequest, "RFC 3339")
	s.Refused(http.MethodPost, route, post(`"event-type-version": ""`), http.StatusBadRequest, "event-type-version")
	s.expectEvents("order.created.v1", "commerce/7")
	if stored := s.records("order.created.v1")[0]; stored.member("total") != 3.0 || stored.Headers["ce_time"] != "2025-03-01T12:00:00Z" {
		t.Errorf("the event was stored as %+v", stored)
	}
}

func TestAnEventWhoseNameWasCleanedKeepsItsOriginalType(t *testing.T) {
	const original, cleaned = "order.payment*success.v1", "order.paymentsuccess.v1"
	s := startSite(t, "  '"+original+"': {class: event, naming: versioned}\n")
	s.emit(event{"type": original})
	if status, failure := s.emit(event{"type": "order.payment>success.v1", "id": "2"}); status != http.StatusBadRequest || !strings.Contains(failure.Error, original) {
		t.Errorf("another name that cleans to the same got %d %s", status, failure.Error)
	}
	if stored := s.records(cleaned); len(stored) != 1 || stored[0].Headers["ce_type"] != cleaned || stored[0].Headers["ce_originaltype"] != original {
		t.Errorf("the topic has %+v", stored)
	}
	var described api.Topology
	s.Get("/v1/topology", &described)
	if !slices.ContainsFunc(described.Topics, func(topic api.Topic) bool { return topic.Name == cleaned && topic.Original == original }) {
		t.Errorf("the topology does not give the original name of %s", cleaned)
	}
}
