package api_test

import (
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
	"github.com/ingestd/ingestd/internal/gate"
	"github.com/ingestd/ingestd/internal/gate/chain"
)

// topics has a topic of each class.
const topics = `
spool: {max_size: 256MiB}
batch: {linger: 2ms}
topics:
  m.d.coils: {class: measurement, key: k, aliases: [coils], partitions: 1, fields: {value: {type: int64}}}
  m.d.plug: {class: state, key: k, aliases: [plug], partitions: 1, tier_after: 1h, fields: {value: {type: int64}}}
  m.door.opened: {class: event, partitions: 1}
  m.proposals: {class: proposal, key: k, partitions: 1}
  m.commands: {class: command, key: k}
  m.audit: {class: audit, key: k}
`

const gateSettings = "gate: {name: main, token_keys: [gating.pub]}\n"

const openValve = `{"open":true}`

// site is a daemon, and the key that signs the tokens for its gate.
type site struct {
	*daemontest.Rig
	key ed25519.PrivateKey
}

// startSite runs a daemon with a topic of each class. The settings may begin with more topics.
func startSite(t *testing.T, settings string) *site {
	t.Parallel()
	rig := daemontest.New(t, daemontest.NewBroker(t), topics+settings)
	testenv.Must(t, chain.GenerateKeys(rig.Path("gating")))
	key, err := chain.ReadPrivateKey(rig.Path("gating.key"))
	testenv.Must(t, err)
	rig.Start()
	return &site{rig, key}
}

// commandToken lets openValve through the gate once, for the key GV1.
func (s *site) commandToken() string { return s.tokenCiting("") }

func (s *site) tokenCiting(proposal string) string {
	command := &gate.Command{Topic: "m.commands", Key: "GV1", Body: []byte(openValve)}
	token, err := gate.Mint(s.key, command, gate.Grant{Gate: "main", Proposal: proposal, By: "the leader", Lifetime: 10 * time.Minute})
	testenv.Must(s.T, err)
	return token
}

func (s *site) submit(token string) daemontest.Answer {
	return s.Try(http.MethodPost, "/v1/commands/m.commands/GV1", openValve, "Command-Token", token)
}

// document is one line of /v1/records.
type document struct {
	Key     string
	Author  string
	Headers map[string]string
	Value   any
}

// member returns one of a value that is a JSON object, or nil.
func (d document) member(name string) any {
	object, _ := d.Value.(map[string]any)
	return object[name]
}

func (s *site) records(topic string) (all []document) {
	s.T.Helper()
	s.Flush()
	for line := range strings.Lines(s.Call(http.MethodGet, "/v1/records/"+topic, "", bearer("auditor")...)) {
		var each document
		testenv.Must(s.T, json.Unmarshal([]byte(line), &each))
		all = append(all, each)
	}
	return all
}

// members returns one member of each document's value.
func members(documents []document, name string) (values []string) {
	for _, each := range documents {
		values = append(values, fmt.Sprint(each.member(name)))
	}
	return values
}

func bearer(principal string) []string {
	return []string{"Authorization", "Bearer secret-" + principal}
}

func expect(t *testing.T, answer daemontest.Answer, status int, text string) {
	t.Helper()
	if answer.Status != status || !strings.Contains(answer.Body, text) {
		t.Errorf("got %d %.500s %v, want %d with %q", answer.Status, answer.Body, answer.Err, status, text)
	}
}

// open starts a request whose answer may never end, such as a tail.
func (s *site) open(method, path, body string, headers ...string) *http.Response {
	s.T.Helper()
	request, err := http.NewRequestWithContext(s.T.Context(), method, s.URL()+path, strings.NewReader(body))
	testenv.Must(s.T, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host, request.Close = request.Header.Get("Host"), true
	response, err := http.DefaultClient.Do(request)
	testenv.Must(s.T, err)
	return response
}

// statusOf makes a request, and does not wait for the body of its answer.
func (s *site) statusOf(method, path, body string, headers ...string) int {
	s.T.Helper()
	response := s.open(method, path, body, headers...)
	defer response.Body.Close()
	return response.StatusCode
}
