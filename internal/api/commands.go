package api

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"time"
	"unicode/utf8"

	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/gate"
	"github.com/ingestd/ingestd/internal/gate/chain"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/topology/access"
)

// document is the JSON body of a proposal, a command or an audit record, and where it goes.
type document struct {
	topic *topology.Topic
	key   string
	body  []byte
}

func (d *document) check() error {
	if !json.Valid(d.body) || !utf8.Valid(d.body) {
		return failf(http.StatusBadRequest, "the body is not JSON in UTF-8")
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

func (s *Server) readDocument(r *http.Request, class topology.Class) (d document, err error) {
	if d.topic, err = s.topicOf(r); err != nil {
		return d, err
	} else if d.topic.Class != class {
		return d, failf(http.StatusForbidden, "this route is for %s topics, and %s is of the class %s", class, d.topic.Name, d.topic.Class)
	}
	if d.key, err = keyOf(r); err != nil {
		return d, err
	}
	d.body, err = s.readRecordBody(r, topology.OrdinarySampleBytes, "the limit for one record")
	return d, err
}

func (s *Server) propose(w http.ResponseWriter, r *http.Request) error {
	d, err := s.readDocument(r, topology.Proposal)
	if err != nil {
		return err
	}
	if err := d.check(); err != nil {
		_ = s.Intake.Letters.Write(r.Context(), &deadletter.Letter{ // the caller gets the refusal even if the letter cannot be written
			Topic: d.topic.Name, Key: d.key, Value: d.body, Refusal: *deadletter.Refuse(deadletter.Syntax, "%v", err),
			Origin: record.Origin{Feed: Feed, Sender: senderOf(r), Arrival: time.Now().UnixNano()},
		})
		return err
	}
	id := rand.Text()
	headers := map[string]string{record.ProposalHeader: id, record.PrincipalHeader: callerOf(r).Name}
	if err := s.Intake.Store(r.Context(), d.topic, record.JSONDraft(d.key, kafka.PartitionOf(d.key, d.topic.Partitions), d.body, headers)); err != nil {
		return err
	}
	return reply(w, http.StatusCreated, map[string]string{"proposal": id})
}

func (s *Server) addAudit(w http.ResponseWriter, r *http.Request) error {
	if s.Principals() != nil && s.Gate.Settings.Load() == nil {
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

func (s *Server) submitCommand(w http.ResponseWriter, r *http.Request) error {
	if s.Gate.Settings.Load() == nil {
		return failf(http.StatusNotFound, "this daemon has no gate, and so accepts no commands: send them to a daemon whose config declares a gate")
	}
	d, err := s.readDocument(r, topology.Command)
	if err != nil {
		return err
	}
	caller := callerOf(r)
	command := &gate.Command{Topic: d.topic.Name, Key: d.key, Body: d.body, Principal: caller.Name, Token: r.Header.Get("Command-Token")}
	var receipt gate.Receipt
	if caller.May(access.Write, d.topic) {
		receipt, err = s.Gate.Submit(r.Context(), command)
	} else {
		err = s.Gate.RefuseForbidden(r.Context(), command, forbidden(caller, access.Write, d.topic.Name))
	}
	if err == nil {
		return reply(w, http.StatusCreated, receipt)
	}
	for kind, status := range gateStatuses {
		if errors.Is(err, kind) {
			return &statusError{status: status, error: err}
		}
	}
	return err
}
