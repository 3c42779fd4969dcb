package api_test

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
)

func TestAProposalIsStoredWithItsIDAndIssuesNothing(t *testing.T) {
	s := startSite(t, gateSettings)
	var answer struct{ Proposal string }
	testenv.Must(t, json.Unmarshal([]byte(s.Call(http.MethodPost, "/v1/proposals/m.proposals/a/7", openValve)), &answer))
	s.Refused(http.MethodPost, "/v1/proposals/m.proposals/7", "{", http.StatusBadRequest, "not JSON")
	s.Refused(http.MethodPost, "/v1/proposals/m.proposals/", openValve, http.StatusBadRequest, "key")

	stored := s.records("m.proposals")
	if len(stored) != 1 || stored[0].Key != "a/7" || stored[0].member("open") != true || stored[0].Headers["ingestd-proposal"] != answer.Proposal {
		t.Errorf("the proposal %q was stored as %+v", answer.Proposal, stored)
	}
	if issued := s.records("m.commands"); len(issued) != 0 {
		t.Errorf("a proposal issued %+v", issued)
	}
	if letters := s.Call(http.MethodGet, "/v1/dlq/m.proposals", ""); !strings.Contains(letters, "not JSON") {
		t.Errorf("the refused proposal is no dead letter: %s", letters)
	}
}

func TestEachDecisionOfTheGateHasItsStatus(t *testing.T) {
	s := startSite(t, gateSettings)
	token := s.commandToken()
	expect(t, s.submit(""), http.StatusUnauthorized, "no token")
	expect(t, s.Try(http.MethodPost, "/v1/commands/m.commands/GV2", openValve, "Command-Token", token), http.StatusForbidden, "another key")
	expect(t, s.submit(token), http.StatusCreated, `"position":0`)
	expect(t, s.submit(token), http.StatusConflict, "used")

	if got, want := members(s.records("m.audit"), "decision"), []string{"refused", "refused", "intent", "issued", "refused"}; !slices.Equal(got, want) {
		t.Errorf("the audit topic has %q, want %q", got, want)
	}
	if issued := s.records("m.commands"); len(issued) != 1 || issued[0].Key != "GV1" || issued[0].member("open") != true {
		t.Errorf("the command topic has %+v", issued)
	}
}

func TestNothingIsSentLaterForACommandThatMetAnOutage(t *testing.T) {
	s := startSite(t, gateSettings)
	s.Flush()
	token := s.commandToken()
	s.Broker.Stop()
	if answer := s.submit(token); answer.Status != http.StatusServiceUnavailable || answer.Header.Get("Retry-After") != "1" {
		t.Errorf("got %d %s", answer.Status, answer.Body)
	}
	s.Broker.Start()
	s.AwaitPublished()
	s.AwaitWell()
	if decisions, issued := members(s.records("m.audit"), "decision"), s.records("m.commands"); !slices.Equal(decisions, []string{"not_sent"}) || len(issued) != 0 {
		t.Errorf("the decisions are %q, and the commands %+v", decisions, issued)
	}
	expect(t, s.submit(token), http.StatusCreated, "")
}

func TestOnlyAGateWritesCommands(t *testing.T) {
	s := startSite(t, "")
	expect(t, s.submit(s.commandToken()), http.StatusNotFound, "no gate")
	for _, route := range []string{"audit/m.commands/k", "proposals/m.commands/k", "samples/m.commands"} {
		s.Refused(http.MethodPost, "/v1/"+route, openValve, http.StatusForbidden, "m.commands")
	}
	if issued := s.records("m.commands"); len(issued) != 0 {
		t.Errorf("the command topic has %+v", issued)
	}
}

func TestRecordsAreListedFromATimeOn(t *testing.T) {
	s := startSite(t, "")
	s.Call(http.MethodPost, "/v1/audit/m.audit/k", `{"n": 1}`)
	s.Refused(http.MethodPost, "/v1/audit/m.audit/k", "\"\xff\"", http.StatusBadRequest, "UTF-8")
	for query, want := range map[string]int{"": 1, "?from=-1h": 1, "?from=2200-01-01": 0} {
		if got := s.records("m.audit" + query); len(got) != want {
			t.Errorf("%q lists %d records, want %d", query, len(got), want)
		}
	}
	s.Refused(http.MethodGet, "/v1/records/m.audit?from=noon", "", http.StatusBadRequest, "from")
	s.Refused(http.MethodGet, "/v1/records/m.d.coils", "", http.StatusBadRequest, "/v1/samples")
	s.Refused(http.MethodGet, "/v1/records/m.audti", "", http.StatusNotFound, "m.audit")
}
