package api

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/ingestd/ingestd/internal/base/suggest"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/gate/chain"
	"github.com/ingestd/ingestd/internal/gate/lineage"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/query"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/topology/access"
)

// auditOf returns a function that finds the audit topic of the machine or topic in some part of a request's path.
func (s *Server) auditOf(part string) func(*http.Request) (*topology.Topic, error) {
	return func(r *http.Request) (*topology.Topic, error) {
		topic, err := s.topology().Find(topology.AuditName(r.PathValue(part)))
		if err != nil {
			return nil, failf(http.StatusNotFound, "%w", err)
		}
		return topic, nil
	}
}

// onlyParameters refuses a parameter that a route does not have, which would otherwise be left out in silence.
func onlyParameters(r *http.Request, known ...string) error {
	parameters, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return failf(http.StatusBadRequest, "the parameters cannot be read: %w", err)
	}
	for name := range parameters {
		if name != "p" && !slices.Contains(known, name) {
			return failf(http.StatusBadRequest, "unknown parameter %.64q%s", name, suggest.Hint(name, known))
		}
	}
	return nil
}

func (s *Server) propose(w http.ResponseWriter, r *http.Request) error {
	d, err := s.readDocument(r, topology.Proposal)
	if err := cmp.Or(err, onlyParameters(r, "for", "ttl", "evidence")); err != nil {
		return err
	}
	p := &lineage.Proposal{Key: d.key, Author: callerOf(r).Name, For: r.URL.Query().Get("for"), Body: string(d.body)}
	if err := s.checkProposed(&d, p.For); err != nil {
		_ = s.Intake.Letters.Write(r.Context(), &deadletter.Letter{ // the caller gets the refusal even if the letter cannot be written
			Topic: d.topic.Name, Key: d.key, Value: d.body, Refusal: *deadletter.Refuse(deadletter.Syntax, "%v", err),
			Origin: record.Origin{Feed: Feed, Sender: senderOf(r), Arrival: time.Now().UnixNano()},
		})
		return err
	}
	life := d.topic.Retention / 2 // so that the queue goes on to show it as expired
	if text := r.URL.Query().Get("ttl"); text != "" {
		ttl, err := query.ParseDuration(text)
		if err != nil || ttl <= 0 || ttl > int64(d.topic.Retention) {
			return failf(http.StatusBadRequest, "ttl is a duration such as 10m, of at most the topic's retention, which is %s", topology.FormatDuration(d.topic.Retention))
		}
		life = time.Duration(ttl)
	}
	if p.Evidence, err = s.readEvidence(r); err != nil {
		return err
	} else if err := s.Intake.Store(r.Context(), d.topic, p.Draft(d.topic, life)); err != nil {
		return err
	}
	return reply(w, http.StatusCreated, map[string]string{"proposal": p.ID})
}

// checkProposed holds a proposal that is a command's own body against the schema of commands too.
func (s *Server) checkProposed(d *document, command string) error {
	if err := d.check(); err != nil || command == "" {
		return err
	}
	commands := s.topology().Lookup(topology.CommandsName(d.topic.Name))
	if commands == nil || len(command) > topology.MaxTextBytes || !utf8.ValidString(command) {
		return failf(http.StatusBadRequest, "for is the key of a command, of at most %d bytes, on a machine that has a command topic", topology.MaxTextBytes)
	}
	return (&document{topic: commands, body: d.body}).check()
}

// readEvidence returns the reads that a proposal cites, each as TOPIC?PARAMETERS, in a form that gives the same samples at any later time.
func (s *Server) readEvidence(r *http.Request) (all []chain.Evidence, err error) {
	const mostBytes = 16 << 10
	size := 0
	for _, text := range r.URL.Query()["evidence"] {
		name, rest, _ := strings.Cut(text, "?")
		topic, err := s.topology().Find(name)
		if err != nil {
			return nil, failf(http.StatusBadRequest, "evidence: %w", err)
		} else if !callerOf(r).May(access.Read, topic) {
			return nil, forbidden(callerOf(r), access.Read, topic.Name)
		}
		parameters, err := url.ParseQuery(rest)
		if err == nil {
			err = query.Pin(topic, parameters, s.Shots.Timeline(topic.Machine()))
		}
		if err != nil {
			return nil, failf(http.StatusBadRequest, "evidence of %s: %w", topic.Name, err)
		}
		all = append(all, chain.Evidence{Topic: topic.Name, Query: parameters.Encode()})
		if size += len(topic.Name) + len(all[len(all)-1].Query); size > mostBytes {
			return nil, failf(http.StatusBadRequest, "the evidence takes more than %d bytes, which is the limit", mostBytes)
		}
	}
	return all, nil
}

func (s *Server) listProposals(w http.ResponseWriter, r *http.Request) error {
	const usual, most = 100, 1000
	topic, err := s.topicOfClass(r, topology.Proposal)
	if err := cmp.Or(err, onlyParameters(r, "state", "from", "last")); err != nil {
		return err
	}
	parameters, from := r.URL.Query(), time.Now().Add(-topic.Retention)
	for _, state := range parameters["state"] {
		if !slices.Contains(lineage.States, state) {
			return failf(http.StatusBadRequest, "there is no state %.64q%s", state, suggest.Hint(state, lineage.States))
		}
	}
	if parameters.Has("from") {
		at, err := query.ParseMoment(parameters.Get("from"))
		if err != nil {
			return failf(http.StatusBadRequest, "from: %w", err)
		}
		from = time.Unix(0, *at)
	}
	last, err := strconv.Atoi(cmp.Or(parameters.Get("last"), strconv.Itoa(usual)))
	if err != nil || last < 1 || last > most {
		return failf(http.StatusBadRequest, "last is a whole number from 1 to %d", most)
	}
	queue, err := s.Lineage.Queue(r.Context(), topic.Name, from, parameters["state"], last)
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, queue)
}

func (s *Server) declineProposal(w http.ResponseWriter, r *http.Request) error {
	var body struct{ Why string }
	topic, err := s.topicOfClass(r, topology.Proposal)
	if s.Gate.Settings() == nil {
		return errNoGate
	} else if err := cmp.Or(err, readJSON(w, r, longestDecision, &body, `{"why": "too close to the limit"}`)); err != nil {
		return err
	}
	decision, err := s.Gate.Decline(r.Context(), topic.Name, r.PathValue("id"), callerOf(r).Name, strings.TrimSpace(body.Why))
	return replyOfGate(w, decision, err)
}

func (s *Server) showLineage(w http.ResponseWriter, r *http.Request) error {
	found, err := s.Lineage.Trace(r.Context(), r.PathValue("machine"), r.PathValue("id"))
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, found)
}
