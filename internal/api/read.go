package api

import (
	"cmp"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/query"
	"github.com/ingestd/ingestd/internal/wire/tabular"
)

// WarningHeader says what a read may lack. The header is repeated for each warning.
const WarningHeader = "Ingestd-Warning"

// labelsHeader counts the columns after the key that are labels, which a client could not tell from fields of text.
const labelsHeader = "Ingestd-Labels"

func (s *Server) queryOf(r *http.Request, others ...string) (q query.Query, err error) {
	topic, err := s.topicOf(r)
	if err != nil {
		return q, err
	}
	parameters, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return q, failf(http.StatusBadRequest, "%w", err)
	} else if q, err = query.Parse(parameters, others...); err != nil {
		return q, err
	}
	q.Topic = topic
	return q, nil
}

func warn(w http.ResponseWriter, warnings []string) {
	for _, warning := range warnings {
		w.Header().Add(WarningHeader, strings.Join(strings.Fields(warning), " "))
	}
}

func (s *Server) readSamples(w http.ResponseWriter, r *http.Request) error {
	q, err := s.queryOf(r, "format")
	if err != nil {
		return err
	}
	format, err := tabular.Find(cmp.Or(r.URL.Query().Get("format"), "csv"), q.Compact != query.SpelledOut)
	if err != nil {
		return failf(http.StatusBadRequest, "%w", err)
	}
	result, err := s.Queries.Plan(r.Context(), q)
	if err != nil {
		return err
	}
	defer result.Close()
	w.Header().Set("Content-Type", format.ContentType)
	w.Header().Set(labelsHeader, strconv.Itoa(len(result.LabelNames())))
	warn(w, result.Warnings)
	if err := result.Write(w, format); err != nil {
		if r.Context().Err() == nil {
			slog.Error("a read failed partway", "topic", q.Topic.Name, "error", err)
		}
		_ = http.NewResponseController(w).Flush() // the caller may be gone
		panic(http.ErrAbortHandler)               // breaks the connection, so that a part is not taken for the whole
	}
	return nil
}

// Series is one series of a topic, as the routes show it. Topic, Feed and Holes are set only for the series of a shot.
type Series struct {
	Topic  string            `json:"topic,omitempty"`
	Feed   string            `json:"feed,omitempty"`
	Key    string            `json:"key"`
	Labels map[string]string `json:"labels"`
	Unit   string            `json:"unit"`
	First  string            `json:"first"`
	Last   string            `json:"last"`
	Count  int64             `json:"count"`
	Holes  int64             `json:"holes,omitempty"`
}

// ShowSeries returns a tally as the routes show it.
func ShowSeries(t *query.Tally) Series {
	return Series{Key: t.Key, Labels: t.Labels, Unit: t.Unit, First: block.FormatTime(t.First), Last: block.FormatTime(t.Last), Count: t.Count}
}

func (s *Server) listKeys(w http.ResponseWriter, r *http.Request) error {
	q, err := s.queryOf(r)
	if err != nil {
		return err
	}
	result, err := s.Queries.Count(r.Context(), q, false)
	if err != nil {
		return err
	}
	defer result.Close()
	warn(w, result.Warnings)
	list := newList(w)
	for tally, err := range result.Tallies() {
		if err != nil || !list.add(ShowSeries(tally)) {
			return list.end(err)
		}
	}
	return list.end(nil)
}

// incomplete refuses an answer that has some lacks, or warns of them if the request allows a partial answer.
func incomplete(w http.ResponseWriter, r *http.Request, topic string, lacks ...loss.Lack) error {
	allowed := false
	for _, text := range r.URL.Query()["allow_partial"] {
		var err error
		if allowed, err = query.ParseTruth(text); err != nil {
			return failf(http.StatusBadRequest, "allow_partial: %w", err)
		}
	}
	if len(lacks) > 0 && !allowed {
		return &loss.IncompleteError{Topic: topic, Lacks: lacks}
	}
	for _, lack := range lacks {
		warn(w, []string{lack.Text})
	}
	return nil
}
