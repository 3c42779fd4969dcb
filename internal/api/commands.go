package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"unicode/utf8"

	"github.com/ingestd/ingestd/internal/gate"
	"github.com/ingestd/ingestd/internal/gate/chain"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/topology/access"
)

// TokenHeader carries a command's token.
const TokenHeader = "Command-Token"

// longestDecision bounds the body of a refusal or an outcome.
const longestDecision = 32 << 10

// document is the JSON body of a proposal, a command or an audit record, and where it goes.
type document struct {
	topic *topology.Topic
	key   string
	body  []byte
}

func (d *document) check() error {
	if !json.Valid(d.body) || !utf8.Valid(d.body) {
		return failf(http.StatusBadRequest, "the body is not JSON in UTF-8")
	} else if err := d.topic.Body.Check(d.body); err != nil {
		return failf(http.StatusBadRequest, "%w", err)
	}
	return nil
}

func keyOf(r *http.Request) (string, error) {
	key := r.PathValue("key")
	if key == "" || len(key) > topology.MaxTextBytes || !utf8.ValidString(key) {
		return "", failf(http.StatusBadRequest, "the key at the end of the path must be UTF-8 text of 1 to %d bytes", topology.MaxTextBytes)
	}
	return key, nil
}

func (s *Server) topicOfClass(r *http.Request, class topology.Class) (*topology.Topic, error) {
	topic, err := s.topicOf(r)
	if err == nil && topic.Class != class {
		err = failf(http.StatusForbidden, "this route is for %s topics, and %s is of the class %s", class, topic.Name, topic.Class)
	}
	return topic, err
}

func (s *Server) readDocument(r *http.Request, class topology.Class) (d document, err error) {
	if d.topic, err = s.topicOfClass(r, class); err != nil {
		return d, err
	}
	if d.key, err = keyOf(r); err != nil {
		return d, err
	}
	d.body, err = s.readRecordBody(r, topology.OrdinarySampleBytes, "the limit for one record")
	return d, err
}

func (s *Server) addAudit(w http.ResponseWriter, r *http.Request) error {
	if s.Principals() != nil && s.Gate.Settings() == nil {
		return failf(http.StatusNotFound, "this daemon has no gate, and only a gate may write audit records to Kafka: send them to a daemon whose config declares a gate")
	}
	d, err := s.readDocument(r, topology.Audit)
	if err != nil {
		return err
	} else if err := d.check(); err != nil {
		return err
	}
	ref, err := s.Audit.Append(r.Context(), d.topic.Name, d.key, d.body, chain.Claims{Principal: callerOf(r).Name}, false)
	if err != nil {
		return err
	}
	return reply(w, http.StatusCreated, ref)
}

var gateStatuses = map[error]int{
	gate.ErrInvalid: http.StatusBadRequest, gate.ErrNoValidToken: http.StatusUnauthorized, gate.ErrForbidden: http.StatusForbidden,
	gate.ErrUsed: http.StatusConflict, gate.ErrUnknown: http.StatusGatewayTimeout,
}

var errNoGate = failf(http.StatusNotFound, "this daemon has no gate, and so accepts no commands and no decisions: send them to a daemon whose config declares a gate")

// replyOfGate gives a gate's answer, or its error with the status that goes with that.
func replyOfGate(w http.ResponseWriter, answer any, err error) error {
	if err == nil {
		return reply(w, http.StatusCreated, answer)
	}
	for kind, status := range gateStatuses {
		if errors.Is(err, kind) {
			return &statusError{status: status, error: err}
		}
	}
	return err
}

func (s *Server) reportOutcome(w http.ResponseWriter, r *http.Request) error {
	var body struct{ Outcome, Detail string }
	topic, err := s.topicOfClass(r, topology.Command)
	if s.Gate.Settings() == nil {
		return errNoGate
	} else if err := cmp.Or(err, readJSON(w, r, longestDecision, &body, `{"outcome": "carried_out", "detail": "open after 1.2 s"}`)); err != nil {
		return err
	}
	decision, err := s.Gate.Report(r.Context(), topic.Name, r.PathValue("jti"), callerOf(r).Name, body.Outcome, body.Detail)
	return replyOfGate(w, decision, err)
}

func (s *Server) submitCommand(w http.ResponseWriter, r *http.Request) error {
	if s.Gate.Settings() == nil {
		return errNoGate
	}
	d, err := s.readDocument(r, topology.Command)
	if err != nil {
		return err
	}
	caller := callerOf(r)
	command := &gate.Command{Topic: d.topic.Name, Key: d.key, Body: d.body, Principal: caller.Name, Token: r.Header.Get(TokenHeader), Schema: d.topic.Body}
	var receipt gate.Receipt
	if caller.May(access.Write, d.topic) {
		receipt, err = s.Gate.Submit(r.Context(), command)
	} else {
		err = s.Gate.RefuseForbidden(r.Context(), command, forbidden(caller, access.Write, d.topic.Name))
	}
	return replyOfGate(w, receipt, err)
}
