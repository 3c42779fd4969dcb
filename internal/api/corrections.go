package api

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/ingestd/ingestd/internal/correction"
	"github.com/ingestd/ingestd/internal/query"
	"github.com/ingestd/ingestd/internal/query/correct"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/topology/access"
)

const correctionBody = 16 << 10

func (s *Server) correct(w http.ResponseWriter, r *http.Request) error {
	q, err := s.queryOf(w, r)
	if err != nil {
		return err
	}
	var request correct.Request
	if err := readJSON(w, r, correctionBody, &request, `{"gain": 1.02, "why": "the probe was calibrated again"}`); err != nil {
		return err
	}
	request.By = callerOf(r).Name
	outcome, err := s.Corrector.Correct(r.Context(), q, request)
	return replyUnless(err, w, outcome)
}

// replyUnless answers with a body, if there is no error.
func replyUnless(err error, w http.ResponseWriter, body any) error {
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, body)
}

// topicNamed returns a stand-in for a topic that a correction was made for, and that the config no longer has.
func (s *Server) topicNamed(name string) *topology.Topic {
	return cmp.Or(s.topology().Lookup(name), topology.Undeclared(name))
}

// listCorrections leaves out those of the topics that the caller may not read.
func (s *Server) listCorrections(w http.ResponseWriter, r *http.Request) error {
	shots, err := s.shotsTopic(r)
	if err != nil {
		return err
	}
	book := s.Queries.Corrections.Of(shots.Machine())
	if err := book.Refresh(r.Context()); err != nil {
		return err
	}
	ids, list := r.URL.Query()["id"], newList(w)
	for listed := range book.Log.Listed() {
		wanted := len(ids) == 0 || slices.Contains(ids, listed.ID.String())
		if wanted && callerOf(r).May(access.Read, s.topicNamed(listed.Topic)) && !list.add(listed) {
			break
		}
	}
	return list.end(nil)
}

func (s *Server) undo(w http.ResponseWriter, r *http.Request) error {
	shots, err := s.shotsTopic(r)
	if err != nil {
		return err
	}
	var id correction.ID
	if err := id.UnmarshalText([]byte(r.PathValue("id"))); err != nil {
		return failf(http.StatusBadRequest, "%w", err)
	}
	caller := callerOf(r)
	reason := correct.Reason{By: caller.Name}
	if err := readJSON(w, r, correctionBody, &reason, `{"why": "it was the other probe"}`); err != nil {
		return err
	}
	outcome, err := s.Corrector.Undo(r.Context(), shots.Machine(), id, reason, func(topic string) error {
		if !caller.May(access.Correct, s.topicNamed(topic)) {
			return forbidden(caller, access.Correct, topic)
		}
		return nil
	})
	return replyUnless(err, w, outcome)
}

// NewVersion is the answer to a request to begin one.
type NewVersion struct {
	Version string `json:"version"`
}

func (s *Server) beginVersion(w http.ResponseWriter, r *http.Request) error {
	topic, err := s.topicOf(r)
	if err != nil {
		return err
	}
	version, err := s.Corrector.BeginVersion(r.Context(), topic)
	return replyUnless(err, w, NewVersion{version})
}

func (s *Server) commitVersion(w http.ResponseWriter, r *http.Request) error {
	const longestBody = 256 << 10
	topic, err := s.topicOf(r)
	if err != nil {
		return err
	}
	var commit correct.Commit
	if err := readJSON(w, r, longestBody, &commit, `{"shots": ["22471"], "samples": 300}`); err != nil {
		return err
	}
	commit.By = callerOf(r).Name
	outcome, err := s.Corrector.CommitVersion(r.Context(), topic, r.PathValue("version"), commit)
	return replyUnless(err, w, outcome)
}

func (s *Server) listVersions(w http.ResponseWriter, r *http.Request) error {
	q, err := s.queryOf(w, r)
	if err != nil {
		return err
	}
	versions, err := s.Corrector.Versions(r.Context(), q)
	if err != nil {
		return err
	}
	list := newList(w)
	for i := 0; i < len(versions) && list.add(versions[i]); {
		i++
	}
	return list.end(nil)
}

// Retire is the body of a request to retire files. Without Confirm, it only shows what would go.
type Retire struct {
	Before  json.RawMessage `json:"before"`
	Why     string          `json:"why,omitempty"`
	Confirm bool            `json:"confirm,omitempty"`
}

func (s *Server) retire(w http.ResponseWriter, r *http.Request) error {
	topic, err := s.topicOf(r)
	if err != nil {
		return err
	}
	var body Retire
	if err := readJSON(w, r, correctionBody, &body, `{"before": "2020-01-01", "confirm": true}`); err != nil {
		return err
	}
	before, err := query.ParseMoment(strings.Trim(string(body.Before), `"`))
	if err != nil {
		return failf(http.StatusBadRequest, "before: %w", err)
	}
	retired, err := s.Corrector.Retire(r.Context(), topic, *before, correct.Reason{By: callerOf(r).Name, Why: body.Why, DryRun: !body.Confirm})
	return replyUnless(err, w, retired)
}
