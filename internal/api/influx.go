package api

import (
	"net/http"
	"strings"
)

// InfluxDB's clients call these routes before they write.

const influxVersionHeader, influxVersion = "X-Influxdb-Version", "2.0-ingestd"

func influxPing(w http.ResponseWriter, _ *http.Request) error {
	w.Header().Set(influxVersionHeader, influxVersion)
	w.Header().Set("X-Influxdb-Build", "ingestd")
	return noContent(w, nil)
}

func influxHealth(w http.ResponseWriter, _ *http.Request) error {
	return reply(w, http.StatusOK, map[string]any{
		"name": "ingestd", "status": "pass", "message": "ready for writes", "checks": []any{}, "version": influxVersion,
	})
}

func influxReady(w http.ResponseWriter, _ *http.Request) error {
	return reply(w, http.StatusOK, map[string]any{"status": "ready"})
}

// influxQuery lets a client create its database, which ingestd has no use for. A real query must not seem to find nothing.
func influxQuery(w http.ResponseWriter, r *http.Request) error {
	const longestForm = 64 << 10
	r.Body = http.MaxBytesReader(w, r.Body, longestForm)
	w.Header().Set(influxVersionHeader, influxVersion)
	if verb, _, _ := strings.Cut(strings.ToUpper(strings.TrimSpace(r.FormValue("q"))), " "); verb == "SELECT" || verb == "DROP" || verb == "DELETE" {
		return failf(http.StatusBadRequest, "ingestd takes InfluxDB's writes, not its queries: use `ingestd read`")
	}
	return reply(w, http.StatusOK, map[string]any{"results": []any{map[string]any{"statement_id": 0}}})
}
