package api_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
)

const ownEvent = "local.ingestd.daq.shot.tiered"

var (
	dataTopics = []string{"m.d.coils", "m.d.plug", "m.shots", "m.door.opened"}
	readable   = append(slices.Clone(dataTopics), ownEvent)
	documents  = []string{"m.proposals", "m.commands", "m.audit"}
	allTopics  = slices.Concat(readable, documents)
)

func each(verb string, topics ...string) (operations []string) {
	for _, topic := range topics {
		operations = append(operations, verb+" "+topic)
	}
	return operations
}

// allowed is the table of docs/security.md. The principal "narrow" is a sender and analyst of one domain.
var allowed = map[string][]string{
	"sender":   each("write", dataTopics...),
	"analyst":  each("read", readable...),
	"proposer": append(each("read", readable...), "write m.proposals"),
	"approver": append(each("read", readable...), "read m.proposals", "write m.commands", "write m.audit"),
	"operator": slices.Concat(each("read", readable...), each("list", readable...), each("replay", readable...),
		[]string{"list unrouted", "replay unrouted", "write m.shots", "delete m.d.plug", "flush", "correct", "retire"}),
	"corrector":     append(each("read", readable...), "correct"),
	"actuator":      {"read m.commands"},
	"auditor":       slices.Concat(each("read", allTopics...), each("list", allTopics...), []string{"list unrouted"}),
	"narrow":        {"read m.d.coils", "read m.d.plug", "write m.d.coils", "write m.d.plug"},
	"daemon.ingest": nil, "daemon.tier": nil, "daemon.serve": nil, "daemon.gate": nil,
}

// principals declares one of each role, named after it, except for those that are left out.
func principals(leftOut ...string) string {
	text := "principals:\n  narrow: {role: [sender, analyst], topics: ['m.d.*'], token: secret-narrow}\n"
	for name := range allowed {
		if name != "narrow" && !slices.Contains(leftOut, name) {
			text += fmt.Sprintf("  %s: {role: %[1]s, token: secret-%[1]s}\n", name)
		}
	}
	return text
}

// attempt is one way to do an operation. No role has the operation "nobody".
type attempt struct {
	operation, method, path, body string
	headers                       []string
}

func attempts(commandToken string) (all []attempt) {
	add := func(operation, request, body string, headers ...string) {
		method, path, _ := strings.Cut(request, " ")
		all = append(all, attempt{operation, method, path, body, headers})
	}
	for _, topic := range []string{"m.d.coils", "m.d.plug"} {
		add("write "+topic, "POST /v1/samples/"+topic, `{"k": "a", "value": 1}`, "Content-Type", "application/json")
		for _, path := range []string{"/write", "/api/v2/write", "/api/v3/write_lp"} {
			add("write "+topic, "POST "+path, topic+",k=a value=1")
		}
		add("read "+topic, "GET /v1/samples/"+topic, "")
		add("read "+topic, "GET /v1/keys/"+topic, "")
		add("read "+topic, "GET /v1/gaps/"+topic, "")
		add("read "+topic, "GET /v1/stats/"+topic, "")
		add("read "+topic, "GET /v1/versions/"+topic, "")
		add("nobody", "POST /v1/versions/"+topic, "") // which takes the rights both to write and to correct
		add("retire", "POST /v1/retire/"+topic, `{"before": 0, "confirm": true}`)
	}
	add("read m.d.plug", "GET /v1/state/m.d.plug", "")
	add("read m.d.plug", "GET /v1/state/m.d.plug/kept", "")
	add("delete m.d.plug", "DELETE /v1/state/m.d.plug/a", "")
	add("write m.shots", "PUT /v1/shots/m/1", `{"start": "2025-03-01T12:00:00Z"}`)
	add("write m.shots", "POST /v1/attributes/m", `{"1": {"gas": "D2"}}`)
	add("write m.shots", "POST /v1/notes/m/1", `{"text": "good"}`)
	add("read m.shots", "GET /v1/export/m?shot=0", "")
	add("read m.d.plug", "GET /v1/corrections/m", "")
	add("correct", "POST /v1/corrections/m.d.plug", `{"gain": 2, "why": "a test"}`)
	add("correct", "POST /v1/corrections/m/c1/undo", `{"dry_run": true}`)
	add("read m.shots", "GET /v1/shots/m", "")
	add("read m.shots", "GET /v1/state/m.shots", "")
	add("flush", "POST /v1/flush", "")
	for _, topic := range documents {
		route := "POST /v1/" + strings.TrimPrefix(topic, "m.") + "/"
		add("write "+topic, route+topic+"/GV1", openValve, "Command-Token", commandToken)
		add("nobody", route+"m.d.coils/GV1", openValve, "Command-Token", commandToken)
		add("nobody", "POST /v1/samples/"+topic, openValve, "Content-Type", "application/json")
		add("nobody", "POST /write", topic+",k=a v=1")
	}
	add("read m.proposals", "GET /v1/proposals/m.proposals", "")
	for topic, operation := range map[string]string{"m.door.opened": "write m.door.opened", ownEvent: "nobody", "m.commands": "nobody"} {
		add(operation, "POST /v1/events", "", "ce-specversion", "1.0", "ce-source", "tests", "ce-id", "1", "ce-type", topic)
	}
	add("write m.door.opened", "POST /v1/legacy-events/app", `{"event-type": "m.door", "event-type-version": "opened"}`)
	for _, topic := range allTopics {
		add("read "+topic, "GET /v1/tail/"+topic, "")
	}
	for _, topic := range append([]string{"m.door.opened", ownEvent}, documents...) {
		add("read "+topic, "GET /v1/records/"+topic, "")
	}
	for _, queue := range append([]string{"unrouted"}, allTopics...) {
		add("list "+queue, "GET /v1/dlq/"+queue, "")
		add("list "+queue, "GET /v1/dlq/dlq."+queue, "")
		add("replay "+queue, "POST /v1/dlq/"+queue+"/replay", "")
	}
	return all
}

func TestEachRoleMayDoWhatTheTableSaysAndNothingElse(t *testing.T) {
	s := startSite(t, gateSettings+principals())
	s.Call(http.MethodPost, "/write", "plug,k=kept value=1\ncoils,k=a,shot_id=0 value=1", bearer("sender")...)
	s.Call(http.MethodPost, "/v1/flush", "", bearer("operator")...)
	for principal, operations := range allowed {
		for _, a := range attempts(s.commandToken()) {
			status := s.statusOf(a.method, a.path, a.body, append(a.headers, bearer(principal)...)...)
			if may := slices.Contains(operations, a.operation); may && status/100 != 2 || !may && status != http.StatusForbidden {
				t.Errorf("%s got %d for %s %s, and the table says %v", principal, status, a.method, a.path, may)
			}
		}
		for _, path := range []string{"/v1/status", "/v1/topology", "/ping"} {
			s.Call(http.MethodGet, path, "", bearer(principal)...)
		}
	}

	s.Token = "secret-operator"
	if issued := s.records("m.commands"); len(issued) != 1 {
		t.Errorf("%d commands were issued, and only the approver may issue one", len(issued))
	}
	audited := members(s.records("m.audit"), "principal")
	for principal := range allowed {
		if !slices.Contains(audited, principal) {
			t.Errorf("the command of %s is not in the audit topic", principal)
		}
	}
	if letters := s.Status().Unrouted; letters != 0 {
		t.Errorf("forbidden writes left %d dead letters", letters)
	}
	for _, path := range []string{"/v1/topology", "/v1/status", "/metrics"} {
		if strings.Contains(s.Call(http.MethodGet, path, ""), "secret-") {
			t.Errorf("%s shows a token", path)
		}
	}
}

func TestWithoutAKnownTokenOnlyThePublicRoutesAnswer(t *testing.T) {
	s := startSite(t, gateSettings+principals())
	for _, headers := range [][]string{nil, bearer("stranger")} {
		for _, a := range append(attempts(s.commandToken()), attempt{method: "GET", path: "/v1/status"}, attempt{method: "GET", path: "/v1/topology"}) {
			answer := s.Try(a.method, a.path, a.body, append(a.headers, headers...)...)
			if answer.Status != http.StatusUnauthorized || answer.Header.Get("WWW-Authenticate") != "Bearer" {
				t.Errorf("%s %s got %d", a.method, a.path, answer.Status)
			}
		}
	}
	for _, path := range []string{"/", "/healthz", "/readyz", "/metrics"} {
		s.Call(http.MethodGet, path, "")
	}
}

func TestATokenIsTakenInEachOfInfluxDBsForms(t *testing.T) {
	s := startSite(t, principals())
	basic := "Basic " + base64.StdEncoding.EncodeToString([]byte("telegraf:secret-sender"))
	s.Call(http.MethodPost, "/write", "coils,k=a value=0 0", "Authorization", "Token secret-sender")
	s.Call(http.MethodPost, "/write", "coils,k=a value=1 1", "Authorization", basic)
	s.Call(http.MethodPost, "/write?p=secret-sender", "coils,k=a value=2 2")
	s.Token = "secret-analyst"
	s.ExpectValues("coils", 0, 3)
}

func TestOneForbiddenLineRefusesTheWholeRequest(t *testing.T) {
	s := startSite(t, principals())
	s.Token = "secret-narrow"
	s.Refused(http.MethodPost, "/write", "coils,k=a value=1\nm.shots,shot_id=1 start=1", http.StatusForbidden, "m.shots")
	s.Write("coils,k=a value=2 2")
	s.ExpectValues("coils", 2, 3)
}

func TestAReloadRevokesAToken(t *testing.T) {
	s := startSite(t, principals())
	s.Token = "secret-analyst"
	s.Call(http.MethodGet, "/v1/status", "")
	s.Configure(topics + principals("analyst"))
	s.Reload(t.Context())
	s.Refused(http.MethodGet, "/v1/status", "", http.StatusUnauthorized, "INGESTD_TOKEN")
}

func TestAWebPageOfAnotherSiteCannotWrite(t *testing.T) {
	s := startSite(t, "")
	for _, headers := range [][]string{
		{"Origin", "https://other.example", "Sec-Fetch-Site", "cross-site"},
		{"Origin", "null"},
		{"Origin", "http://other.example", "Host", "other.example"}, // its owner has pointed the name at loopback
	} {
		if status := s.statusOf(http.MethodPost, "/write", "coils,k=a value=1", headers...); status != http.StatusForbidden {
			t.Errorf("a request with %q got %d", headers, status)
		}
	}
	s.Call(http.MethodPost, "/write", "coils,k=a value=2 2", "Origin", s.URL())
	s.ExpectValues("coils", 2, 3)
}

func TestWithoutPrincipalsOnlyTheDaemonsOwnNamesAreAnswered(t *testing.T) {
	s := startSite(t, "")
	for host, want := range map[string]int{
		"rebind.example:9470": http.StatusForbidden, "localhost.rebind.example": http.StatusForbidden, "127.0.0.1.rebind.example": http.StatusForbidden,
		"localhost:9470": http.StatusOK, "LOCALHOST.": http.StatusOK, "127.0.0.1:9470": http.StatusOK, "[::1]:9470": http.StatusOK,
	} {
		for _, path := range []string{"/v1/samples/m.d.coils", "/v1/status", "/metrics"} {
			if status := s.statusOf(http.MethodGet, path, "", "Host", host); status != want {
				t.Errorf("%s under the name %s got %d, want %d", path, host, status, want)
			}
		}
	}
}

func TestARouteOfAServiceThatIsOffSaysSo(t *testing.T) {
	s := startSite(t, "services: [ingest]\n")
	s.Refused(http.MethodGet, "/v1/samples/coils", "", http.StatusNotFound, "does not run the serve service")
}
