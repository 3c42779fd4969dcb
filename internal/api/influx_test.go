package api_test

import (
	"net/http"
	"testing"
)

func TestInfluxDBsClientsFindAServerButCannotQueryIt(t *testing.T) {
	s := startSite(t, "")
	if answer := s.Try(http.MethodGet, "/ping", ""); answer.Status != http.StatusNoContent || answer.Header.Get("X-Influxdb-Version") == "" {
		t.Errorf("a ping got %d with %v", answer.Status, answer.Header)
	}
	expect(t, s.Try(http.MethodGet, "/health", ""), http.StatusOK, `"status":"pass"`)
	expect(t, s.Try(http.MethodGet, "/ready", ""), http.StatusOK, `"status":"ready"`)
	expect(t, s.Try(http.MethodPost, "/query?q=CREATE+DATABASE+telegraf", ""), http.StatusOK, `"statement_id":0`)
	s.Refused(http.MethodGet, "/query?q=+select+*+from+coils", "", http.StatusBadRequest, "ingestd read")
}
