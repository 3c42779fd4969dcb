package api_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
	"github.com/ingestd/ingestd/internal/gate/lineage"
)

// as makes a request of a principal, and decodes its answer.
func (s *site) as(principal, request, body string, into any, headers ...string) {
	s.T.Helper()
	method, path, _ := strings.Cut(request, " ")
	testenv.Must(s.T, json.Unmarshal([]byte(s.Call(method, path, body, append(bearer(principal), headers...)...)), into))
}

func (s *site) propose(parameters, body string) string {
	s.T.Helper()
	var answer struct{ Proposal string }
	s.as("proposer", "POST /v1/proposals/m.proposals/7?"+parameters, body, &answer)
	return answer.Proposal
}

func (s *site) issueFor(proposal string) daemontest.Answer {
	return s.Try(http.MethodPost, "/v1/commands/m.commands/GV1", openValve, append(bearer("approver"), "Command-Token", s.tokenCiting(proposal))...)
}

func (s *site) mustIssueFor(proposal string) (jti string) {
	s.T.Helper()
	var receipt struct{ JTI string }
	s.as("approver", "POST /v1/commands/m.commands/GV1", openValve, &receipt, "Command-Token", s.tokenCiting(proposal))
	return receipt.JTI
}

func (s *site) lineageOf(id string) (found lineage.Lineage, steps string) {
	s.T.Helper()
	s.as("auditor", "GET /v1/lineage/m/"+id, "", &found)
	for _, d := range found.Decisions {
		steps += d.Kind + " by " + d.Principal + ". "
	}
	return found, steps
}

func startGuardedSite(t *testing.T) *site {
	s := startSite(t, gateSettings+principals())
	s.Token = "secret-operator"
	s.Flush()
	return s
}

func TestALineageLeadsFromTheEvidenceToTheOutcome(t *testing.T) {
	s := startGuardedSite(t)
	s.Call(http.MethodPost, "/write", "coils,k=a value=3", bearer("sender")...)
	proposal := s.propose("for=GV1&evidence="+url.QueryEscape("m.d.coils?from=-1h&key=a"), openValve)
	jti := s.mustIssueFor(proposal)
	s.Call(http.MethodPost, "/v1/outcomes/m.commands/"+jti, `{"outcome": "carried_out", "detail": "open"}`, bearer("actuator")...)
	s.Call(http.MethodPost, "/write", "coils,k=a value=4", bearer("sender")...)
	s.Call(http.MethodPost, "/v1/corrections/m.d.coils", `{"gain": 2, "why": "later"}`)

	check := func() {
		t.Helper()
		for _, id := range []string{jti, proposal} {
			found, steps := s.lineageOf(id)
			if p := found.Proposal; p == nil || p.ID != proposal || p.Author != "proposer" || p.State != lineage.CarriedOut || p.Body != openValve || len(p.Evidence) != 1 {
				t.Fatalf("the proposal is %+v", p)
			} else if steps != "intent by approver. issued by approver. reported by actuator. " || found.Decisions[0].Issuer != "the leader" {
				t.Errorf("the decisions are %+v", found.Decisions)
			} else if len(found.Commands) != 1 || found.Commands[0].ID != jti || found.Commands[0].Body != openValve {
				t.Errorf("the commands are %+v", found.Commands)
			}
			s.ExpectValues("coils?"+found.Proposal.Evidence[0].Query, 3, 4)
		}
	}
	check()
	testenv.Must(t, s.Broker.DeleteRecords("m.proposals", 0, -1))
	check()

	expect(t, s.Try(http.MethodGet, "/v1/lineage/m/unknown", "", bearer("auditor")...), http.StatusNotFound, "unknown")
	expect(t, s.Try(http.MethodGet, "/v1/lineage/m/"+jti, "", bearer("analyst")...), http.StatusForbidden, "m.audit")
	expect(t, s.Try(http.MethodPost, "/v1/outcomes/m.commands/"+jti, `{"outcome": "failed"}`, bearer("approver")...), http.StatusForbidden, "report")
	expect(t, s.Try(http.MethodPost, "/v1/outcomes/m.commands/unknown", `{"outcome": "failed"}`, bearer("actuator")...), http.StatusNotFound, "unknown")
	expect(t, s.Try(http.MethodPost, "/v1/outcomes/m.commands/"+jti, `{"outcome": "faild"}`, bearer("actuator")...), http.StatusBadRequest, "failed")
}

func TestTheQueueHasEachStateAndOnlyALiveProposalCanBeCited(t *testing.T) {
	s := startGuardedSite(t)
	expired, refused, granted, done := s.propose("ttl=1ms", "1"), s.propose("", "2"), s.propose("", "3"), s.propose("", "4")
	otherKey, otherBody := s.propose("for=GV2", openValve), s.propose("for=GV1", `{"open":false}`)
	expect(t, s.Try(http.MethodPost, "/v1/refusals/m.proposals/"+refused, `{"why": "no"}`, bearer("proposer")...), http.StatusForbidden, "")
	s.Call(http.MethodPost, "/v1/refusals/m.proposals/"+refused, `{"why": "too close to the limit"}`, bearer("approver")...)
	s.Call(http.MethodPost, "/v1/outcomes/m.commands/"+s.mustIssueFor(granted), `{"outcome": "rejected"}`, bearer("actuator")...)
	s.Call(http.MethodPost, "/v1/outcomes/m.commands/"+s.mustIssueFor(done), `{"outcome": "carried_out"}`, bearer("actuator")...)
	expect(t, s.Try(http.MethodPost, "/v1/refusals/m.proposals/"+granted, `{"why": "late"}`, bearer("approver")...), http.StatusConflict, "granted")

	states := func(parameters string) (all []string) {
		var queue lineage.Queue
		s.as("approver", "GET /v1/proposals/m.proposals?"+parameters, "", &queue)
		for _, p := range queue.Proposals {
			all = append(all, p.State)
		}
		return all
	}
	s.Eventually("the expiry", func() bool { return len(states("state=expired")) == 1 })
	for proposal, reason := range map[string]string{expired: "expired", refused: "refused", otherKey: "another command", otherBody: "another command", "NEVERPROPOSED": "has no proposal"} {
		expect(t, s.issueFor(proposal), http.StatusForbidden, reason)
	}
	if got := states(""); !slices.Equal(got, []string{"expired", "refused", "granted", "carried_out", "open", "open"}) || len(states("state=open&last=1")) != 1 {
		t.Errorf("the queue has %q", got)
	}
	if found, steps := s.lineageOf(refused); steps != "declined by approver. refused by approver. " || found.Decisions[0].Reason != "too close to the limit" {
		t.Errorf("the refused proposal has the decisions %+v", found.Decisions)
	}
}

func TestAProposalShowsTheWorstOutcomeAndItsEvidenceEndsInAnOpenShot(t *testing.T) {
	s := startGuardedSite(t)
	s.Call(http.MethodPut, "/v1/shots/m/1", `{"start": "now"}`)
	s.Call(http.MethodPost, "/write", "coils,k=a value=1", bearer("sender")...)
	proposal := s.propose("evidence="+url.QueryEscape("m.d.coils?shot=last"), "1")
	s.Call(http.MethodPost, "/write", "coils,k=a value=2", bearer("sender")...)
	first, second := s.mustIssueFor(proposal), s.mustIssueFor(proposal)
	for _, c := range [][3]string{{second, "carried_out", ""}, {first, "failed", "failed"}, {second, "carried_out", "failed"}} {
		s.Call(http.MethodPost, "/v1/outcomes/m.commands/"+c[0], `{"outcome": "`+c[1]+`"}`, bearer("actuator")...)
		found, _ := s.lineageOf(proposal)
		if p := found.Proposal; p.State != lineage.Granted || p.Outcome != c[2] {
			t.Errorf("after %q, the proposal is %+v", c, p)
		}
		s.ExpectValues("coils?"+found.Proposal.Evidence[0].Query, 1, 2)
	}
}

func TestAProposalThatNoDaemonSignedHasNoAuthorAndCannotBeCited(t *testing.T) {
	s := startGuardedSite(t)
	s.propose("", "1")
	genuine := s.records("m.proposals")[0]
	const otherEnd = "AAAAAAAAAA"
	id := genuine.Headers["ingestd-proposal"]
	forgedID := id[:len(id)-len(otherEnd)] + otherEnd
	forged := &kgo.Record{Topic: "m.proposals", Key: []byte("7"), Value: []byte("1")}
	for name, value := range genuine.Headers {
		if name != "ingestd-source" {
			forged.Headers = append(forged.Headers, kgo.RecordHeader{Key: name, Value: []byte(strings.ReplaceAll(value, id, forgedID))})
		}
	}
	s.Broker.Produce(forged)
	expect(t, s.issueFor(forgedID), http.StatusForbidden, "has no proposal")
	if listed := s.records("m.proposals"); len(listed) != 2 || listed[0].Author != "proposer" || listed[1].Author != "" {
		t.Errorf("the records are %+v", listed)
	}
}

func TestABodyMustFitItsTopicsSchema(t *testing.T) {
	s := startGuardedSite(t)
	const schema = "\uFEFF" + `{"properties": {"open": {"type": "boolean"}}, "required": ["open"], "additionalProperties": false}`
	testenv.Must(t, errors.Join(os.WriteFile(s.Path("valve.json"), []byte(schema), 0o600), os.WriteFile(s.Path("never.json"), []byte(`{"required": ["x"]}`), 0o600)))
	configure := func(file string) {
		s.Configure(strings.Replace(topics, "class: command,", "class: command, schema: "+file+",", 1) + gateSettings + principals())
		s.Reload(t.Context())
	}
	configure("valve.json")
	for body, reason := range map[string]string{`{"opne": true}`: "opne", `{"open": 1}`: "boolean", `{"open": 1, "open": true}`: "twice"} {
		expect(t, s.Try(http.MethodPost, "/v1/proposals/m.proposals/7?for=GV1", body, bearer("proposer")...), http.StatusBadRequest, reason)
	}
	s.mustIssueFor(s.propose("for=GV1", openValve))
	configure("never.json")
	expect(t, s.issueFor(""), http.StatusBadRequest, "schema")
}
