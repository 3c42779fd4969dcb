package api

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/topology/access"
)

// A rule returns the reason that a caller may not make a request, or nil. The caller is nil if the request has no valid token.
type rule func(caller *access.Principal, r *http.Request) error

type callerKey struct{}

func callerOf(r *http.Request) *access.Principal {
	return r.Context().Value(callerKey{}).(*access.Principal)
}

func (s *Server) guard(e endpoint) route {
	return func(w http.ResponseWriter, r *http.Request) error {
		caller := s.Principals().Identify(tokenOf(r))
		if caller == access.Anyone && !s.answersTo(r.Host) {
			return failf(http.StatusForbidden, "this daemon has no principals, and does not answer to the name %.256q: "+
				"call it by its address or as localhost, or list the name under http.hosts", r.Host)
		}
		if err := e.rule(caller, r); err != nil {
			if caller == nil {
				w.Header().Set("WWW-Authenticate", "Bearer")
			}
			return err
		}
		return e.handle(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, caller)))
	}
}

// tokenOf returns a request's bearer token. It also takes InfluxDB's forms: the scheme Token, and the token as a password.
func tokenOf(r *http.Request) string {
	if _, password, basic := r.BasicAuth(); basic {
		return password
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") || strings.EqualFold(scheme, "Token") {
		return strings.TrimSpace(token)
	}
	return r.URL.Query().Get("p")
}

// answersTo refuses a name that is not known to be the daemon's. A web site can point its own name at
// the daemon's address, and the browser then takes the daemon for a part of that site.
func (s *Server) answersTo(host string) bool {
	name := strings.TrimSuffix((&url.URL{Host: host}).Hostname(), ".")
	known := func(own string) bool { return strings.EqualFold(name, own) }
	return s.OpenAccess && len(s.Hosts) == 0 || name == "" || known("localhost") || net.ParseIP(name) != nil || slices.ContainsFunc(s.Hosts, known)
}

func public(*access.Principal, *http.Request) error { return nil }

func anyPrincipal(caller *access.Principal, _ *http.Request) error {
	if caller == nil {
		return failf(http.StatusUnauthorized, "this daemon needs a principal's token: send Authorization: Bearer, or set INGESTD_TOKEN")
	}
	return nil
}

func forbidden(caller *access.Principal, action access.Action, what string) error {
	return failf(http.StatusForbidden, "%s may not %s %s: see its role and topics under principals in the config", caller.Name, action, what)
}

// on returns the rule for an action on the topic that find takes from a request.
func on(action access.Action, find func(*http.Request) (*topology.Topic, error)) rule {
	return func(caller *access.Principal, r *http.Request) error {
		if err := anyPrincipal(caller, r); err != nil {
			return err
		}
		switch topic, err := find(r); {
		case err != nil || caller.May(action, topic):
			return err
		case topic == nil:
			return forbidden(caller, action, "unrouted input")
		default:
			return forbidden(caller, action, topic.Name)
		}
	}
}

func (s *Server) onTopic(action access.Action) rule   { return on(action, s.topicOf) }
func (s *Server) onShots(action access.Action) rule   { return on(action, s.shotsTopic) }
func (s *Server) onLetters(action access.Action) rule { return on(action, s.letterParent) }

// onSome returns the rule for a request that names no single topic. The caller must have the right on some topic of those classes.
func (s *Server) onSome(action access.Action, classes ...topology.Class) rule {
	return func(caller *access.Principal, r *http.Request) error {
		if err := anyPrincipal(caller, r); err != nil || caller.MayEver(action, s.topology(), classes...) {
			return err
		}
		return forbidden(caller, action, fmt.Sprintf("any topic of the classes %v", classes))
	}
}
