package api

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/correction"
	"github.com/ingestd/ingestd/internal/query"
	"github.com/ingestd/ingestd/internal/wire/tabular"
)

// WarningHeader says what a read may lack. The header is repeated for each warning.
const WarningHeader = "Ingestd-Warning"

// CorrectionsHeader lists the corrections that shaped an answer.
const CorrectionsHeader = "Ingestd-Corrections"

// asOfHeader gives the as_of that repeats an answer.
const asOfHeader = "Ingestd-As-Of"

// ProgressHeader in a request asks for interim answers with the status 102. Each has this header, with the count of cold
// files that the read has gone through.
const ProgressHeader = "Ingestd-Progress"

// topicHeader gives the name of a topic that may have been asked for by an alias.
const topicHeader = "Ingestd-Topic"

// labelsHeader counts the columns after the key that are labels, which a client could not tell from fields of text.
const labelsHeader = "Ingestd-Labels"

func (s *Server) queryOf(w http.ResponseWriter, r *http.Request, others ...string) (query.Query, error) {
	topic, err := s.topicOf(r)
	if err != nil {
		return query.Query{}, err
	}
	q, err := selectionOf(w, r, others...)
	q.Topic = topic
	return q, err
}

// selectionOf returns a request's query without its topic.
func selectionOf(w http.ResponseWriter, r *http.Request, others ...string) (q query.Query, err error) {
	parameters, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return q, failf(http.StatusBadRequest, "%w", err)
	}
	if q, err = query.Parse(parameters, others...); r.Header.Get(ProgressHeader) != "" {
		q.Progress = func(files int) {
			w.Header().Set(ProgressHeader, strconv.Itoa(files))
			w.WriteHeader(http.StatusProcessing)
			w.Header().Del(ProgressHeader)
		}
	}
	return q, err
}

// describeResult sets the headers that say what a result lacks, and what shaped it.
func describeResult(w http.ResponseWriter, result *query.Result) {
	warn(w, result.Warnings)
	w.Header().Set(topicHeader, result.Topic.Name)
	w.Header().Set(asOfHeader, block.FormatTime(result.KnownAt))
	if len(result.Corrections) > 0 {
		w.Header().Set(CorrectionsHeader, ListCorrections(result.Corrections))
	}
}

// ListCorrections is short enough for a header. It ends in "..." if there are more.
func ListCorrections(ids []correction.ID) string {
	const mostListed = 500
	if len(ids) > mostListed {
		return correction.JoinIDs(ids[:mostListed]) + ",..."
	}
	return correction.JoinIDs(ids)
}

func warn(w http.ResponseWriter, warnings []string) {
	for _, warning := range warnings {
		w.Header().Add(WarningHeader, strings.Join(strings.Fields(warning), " "))
	}
}

func (s *Server) readSamples(w http.ResponseWriter, r *http.Request) error {
	q, err := s.queryOf(w, r, "format")
	if err != nil {
		return err
	}
	return sendResult(w, r, q, s.Queries.Plan)
}

func (s *Server) readStats(w http.ResponseWriter, r *http.Request) error {
	q, err := s.queryOf(w, r, "format", "field", "stat")
	if err != nil {
		return err
	}
	return sendResult(w, r, q, func(ctx context.Context, q query.Query) (*query.Result, error) {
		return s.Queries.Stats(ctx, q, query.Stats{Fields: r.URL.Query()["field"], Statistics: r.URL.Query()["stat"]})
	})
}

func sendResult(w http.ResponseWriter, r *http.Request, q query.Query, plan func(context.Context, query.Query) (*query.Result, error)) error {
	format, err := tabular.Find(cmp.Or(r.URL.Query().Get("format"), "csv"), q.Compact != query.SpelledOut)
	if err != nil {
		return failf(http.StatusBadRequest, "%w", err)
	}
	result, err := plan(r.Context(), q)
	if err != nil {
		return err
	}
	defer result.Close()
	w.Header().Set("Content-Type", format.ContentType)
	w.Header().Set(labelsHeader, strconv.Itoa(len(result.LabelNames())))
	describeResult(w, result)
	breakOffIfFailed(w, r, result.Write(w, format))
	return nil
}

// breakOffIfFailed breaks the connection of an answer that has begun, so that a part is not taken for the whole.
func breakOffIfFailed(w http.ResponseWriter, r *http.Request, err error) {
	if err == nil {
		return
	} else if r.Context().Err() == nil {
		slog.Error("a read failed partway", "path", r.URL.Path, "error", err)
	}
	_ = http.NewResponseController(w).Flush() // the caller may be gone
	panic(http.ErrAbortHandler)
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

// seriesName is what a page of series is searched and ordered by.
func seriesName(t *query.Tally, labels []string) string {
	name := t.Key
	for _, label := range labels {
		if value := t.Labels[label]; value != "" {
			name += " " + label + "=" + value
		}
	}
	return name
}

func (s *Server) listKeys(w http.ResponseWriter, r *http.Request) error {
	q, err := s.queryOf(w, r, pagingParameters...)
	page, pageErr := pagerOf(r)
	if err := cmp.Or(err, pageErr); err != nil {
		return err
	}
	result, err := s.Queries.Count(r.Context(), q, false)
	if err != nil {
		return err
	}
	defer result.Close()
	if describeResult(w, result); page != nil {
		for tally, err := range result.Tallies() {
			if err != nil {
				return err
			}
			page.offer(seriesName(tally, result.LabelNames()), func() any { return ShowSeries(tally) })
		}
		return page.send(w)
	}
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
