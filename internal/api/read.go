package api

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/query"
	"github.com/ingestd/ingestd/internal/suggest"
	"github.com/ingestd/ingestd/internal/wire/tabular"
)

// WarningHeader says what a read may lack. There is one for each warning.
const WarningHeader = "Ingestd-Warning"

var readParameters = []string{"key", "label", "shot", "from", "to", "raw", "format"}

func (s *Server) readSamples(w http.ResponseWriter, r *http.Request) error {
	topic, err := s.topicOf(r)
	if err != nil {
		return err
	}
	q, format, err := parseRead(r.URL.RawQuery)
	if err != nil {
		return failf(http.StatusBadRequest, "%w", err)
	}
	q.Topic = topic
	s.Daemon.Settle(r.Context(), topic.Name)
	s.Daemon.RefreshShots(r.Context(), topic.Machine())
	result, err := s.Queries.Plan(r.Context(), q)
	if err != nil {
		return err
	}
	defer result.Close()
	w.Header().Set("Content-Type", format.ContentType)
	for _, warning := range result.Warnings {
		w.Header().Add(WarningHeader, warning)
	}
	writer := format.NewWriter(w, result.Layout())
	if err = result.Each(writer.Write); err == nil {
		err = writer.Close()
	}
	if err != nil {
		if r.Context().Err() == nil {
			slog.Error("a read failed partway", "topic", topic.Name, "error", err)
		}
		panic(http.ErrAbortHandler) // breaks the connection, so that a part is not taken for the whole
	}
	return nil
}

func parseRead(rawQuery string) (q query.Query, format tabular.Format, err error) {
	parameters, err := url.ParseQuery(rawQuery)
	if err != nil {
		return q, format, err
	}
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		if !slices.Contains(readParameters, name) {
			return q, format, fmt.Errorf("unknown parameter %.64q%s", name, suggest.Hint(name, readParameters))
		}
	}
	q = query.Query{Keys: parameters["key"], Shot: parameters.Get("shot"), Labels: map[string][]string{}}
	for _, label := range parameters["label"] {
		name, value, found := strings.Cut(label, "=")
		if !found {
			return q, format, fmt.Errorf("the label %.64q is not NAME=VALUE", label)
		}
		q.Labels[name] = append(q.Labels[name], value)
	}
	for name, into := range map[string]**int64{"from": &q.From, "to": &q.To} {
		if parameters.Has(name) {
			if *into, err = ParseMoment(parameters.Get(name)); err != nil {
				return q, format, fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	if parameters.Has("raw") {
		if q.Raw, err = strconv.ParseBool(cmp.Or(parameters.Get("raw"), "true")); err != nil {
			return q, format, fmt.Errorf("raw is true or false, not %.64q", parameters.Get("raw"))
		}
	}
	format, err = tabular.Find(cmp.Or(parameters.Get("format"), "csv"))
	return q, format, err
}

// ParseMoment reads a time, "now", or a span back from now such as -1h.
func ParseMoment(text string) (*int64, error) {
	at, err := block.ParseTime(text)
	if err == nil {
		return &at, nil
	}
	if ago, agoErr := time.ParseDuration(text); text == "now" || agoErr == nil && ago < 0 {
		return new(time.Now().Add(ago).UnixNano()), nil
	}
	return nil, fmt.Errorf("%w; or now, or a span back in h, m or s, such as -36h", err)
}
