package api

import (
	"net/http"

	"github.com/ingestd/ingestd/internal/query/export"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/topology/access"
)

func (s *Server) export(w http.ResponseWriter, r *http.Request) error {
	shots, err := s.shotsTopic(r)
	if err != nil {
		return err
	}
	request := export.Request{Machine: shots.Machine()}
	if request.Query, err = selectionOf(w, r, "topic"); err != nil {
		return err
	} else if err := s.chooseExported(r, &request); err != nil {
		return err
	}
	prepared, err := export.Prepare(r.Context(), s.Queries, s.Catalogues.Of(request.Machine), request)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/zip")
	warn(w, prepared.Warnings[:min(len(prepared.Warnings), 20)])
	breakOffIfFailed(w, r, prepared.Write(r.Context(), w))
	return nil
}

// chooseExported gives a request the topics that it names, or else all of its machine that keep samples.
func (s *Server) chooseExported(r *http.Request, request *export.Request) error {
	caller, named := callerOf(r), map[*topology.Topic]bool{}
	for _, name := range r.URL.Query()["topic"] {
		topic, err := s.topology().Find(name)
		switch {
		case err != nil:
			return failf(http.StatusNotFound, "%w", err)
		case !caller.May(access.Read, topic):
			return forbidden(caller, access.Read, topic.Name)
		case topic.Machine() != request.Machine || !topic.Fed() || !topic.Tiered():
			return failf(http.StatusBadRequest, "%s is not a topic of %s that keeps samples", topic.Name, request.Machine)
		}
		named[topic] = true
	}
	for _, topic := range s.topology().Topics() {
		switch {
		case topic.Machine() != request.Machine || !topic.Fed() || !topic.Tiered() || len(named) > 0 && !named[topic]:
		case caller.May(access.Read, topic):
			request.Topics = append(request.Topics, topic)
		default:
			request.Hidden = append(request.Hidden, topic.Name)
		}
	}
	return nil
}
