package api

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/ingestd/ingestd/internal/migrate"
	"github.com/ingestd/ingestd/internal/topology/access"
)

// AdoptRequest is the body of a request to adopt a cluster.
type AdoptRequest struct {
	Confirm bool `json:"confirm"`
}

// mayAdopt requires the right on every topic, since an adoption affects all of them.
func (s *Server) mayAdopt(caller *access.Principal, r *http.Request) error {
	if err := anyPrincipal(caller, r); err != nil {
		return err
	}
	// A nil topic stands for any topic, so a principal that is limited to some topics is refused.
	if !caller.May(access.Resolve, nil) {
		return forbidden(caller, access.Resolve, "every topic")
	}
	return nil
}

func (s *Server) adoptKafka(w http.ResponseWriter, r *http.Request) error {
	const longestBody = 1 << 10
	var request AdoptRequest
	body := json.NewDecoder(http.MaxBytesReader(w, r.Body, longestBody))
	body.DisallowUnknownFields()
	if err := body.Decode(&request); err != nil && !errors.Is(err, io.EOF) {
		return failf(http.StatusBadRequest, `the body must be empty, or {"confirm": true}: %w`, err)
	}
	adoption, err := s.Adopter.AdoptKafka(r.Context(), callerOf(r).Name, request.Confirm)
	if errors.Is(err, migrate.ErrUnconfirmed) {
		return failf(http.StatusConflict, "%w", err)
	} else if err != nil {
		return err
	}
	return reply(w, http.StatusOK, adoption)
}

func (s *Server) adoptArchive(w http.ResponseWriter, r *http.Request) error {
	adoption, err := s.Adopter.AdoptArchive(r.Context(), callerOf(r).Name)
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, adoption)
}
