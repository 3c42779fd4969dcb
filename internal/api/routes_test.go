package api

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/metrics"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/topology/access"
)

func TestEveryRouteButTheNamedOnesNeedsAToken(t *testing.T) {
	open := []string{"GET /healthz", "GET /readyz", "GET /metrics", "GET /{$}", "GET /page/{file...}"}
	s := &Server{Intake: &ingest.Intake{Metrics: metrics.New()}, Principals: func() *access.Table { return new(access.Table) }}
	for pattern, each := range s.endpoints() {
		if each.rule == nil {
			t.Fatalf("%s has no rule", pattern)
		} else if slices.Contains(open, pattern) {
			continue
		}
		method, path, _ := strings.Cut(regexp.MustCompile(`\{.*?\}`).ReplaceAllString(pattern, "x"), " ")
		answer := httptest.NewRecorder()
		if s.Handler().ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), method, path, nil)); answer.Code != http.StatusUnauthorized {
			t.Errorf("%s answers %d without a token", pattern, answer.Code)
		}
	}
}
