// Package export writes the corrected samples of some shots as a zip file, with a Parquet file for each topic and a manifest.
package export

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/correction"
	"github.com/ingestd/ingestd/internal/query"
	"github.com/ingestd/ingestd/internal/query/catalogue"
	"github.com/ingestd/ingestd/internal/query/delivery"
	"github.com/ingestd/ingestd/internal/topology"
)

// ManifestName is the last file of an export.
const ManifestName = "manifest.json"

const version = 1

// Manifest says what an export holds, and how it came about.
type Manifest struct {
	Version int    `json:"version"`
	Machine string `json:"machine"`
	// AsOf gives the same export again.
	AsOf       string               `json:"as_of"`
	AsRecorded bool                 `json:"as_recorded"`
	Selection  correction.Selection `json:"selection"`
	Shots      []delivery.Shot      `json:"shots"`
	Files      []*File              `json:"files"`
	// Corrections has all that shaped any topic, even one of which they left nothing.
	Corrections []correction.Listed `json:"corrections"`
	// Complete is false if samples may be missing, or the caller may not read some topics. The warnings then say which.
	Complete bool     `json:"complete"`
	Warnings []string `json:"warnings"`
}

// File is the samples of one topic.
type File struct {
	Name   string `json:"name"`
	Topic  string `json:"topic"`
	Rows   int64  `json:"rows"`
	Bytes  int64  `json:"bytes"`
	SHA256 string `json:"sha256"`
	// Fields has their units, unless those differ from series to series.
	Fields      []topology.Field `json:"fields"`
	Series      []Series         `json:"series"`
	Corrections []correction.ID  `json:"corrections"`

	query query.Query
}

// Series is one that a file has.
type Series struct {
	Key    string            `json:"key"`
	Labels map[string]string `json:"labels,omitempty"`
	Unit   string            `json:"unit,omitempty"`
}

// Request selects what to export. Its query has no topic, and names at least one shot.
type Request struct {
	query.Query
	Machine string
	Topics  []*topology.Topic
	// Hidden names the machine's topics that the caller may not read.
	Hidden []string
}

// Export is ready to be written.
type Export struct {
	Manifest
	engine *query.Engine
	shaped map[correction.ID]bool
}

// Prepare finds the topics that have samples. It fails if any of them may lack some, unless the request allows that.
func Prepare(ctx context.Context, engine *query.Engine, pages *catalogue.Catalogue, request Request) (*Export, error) {
	if q := &request.Query; len(q.Shots) == 0 || q.Live || q.Compact != query.SpelledOut {
		return nil, fmt.Errorf("%w: an export is of the stored samples of one or more shots, so name a shot", query.ErrInvalid)
	}
	e := &Export{engine: engine, shaped: map[correction.ID]bool{}, Manifest: Manifest{
		Version: version, Machine: request.Machine, AsRecorded: request.AsRecorded, Complete: true, Warnings: []string{}, Corrections: []correction.Listed{},
	}}
	if len(request.Hidden) > 0 {
		e.note(query.Doubts{Lacks: []loss.Lack{{}}, Warnings: []string{"these topics are left out, since you may not read them: " + strings.Join(request.Hidden, ", ")}})
	}
	for _, lack := range pages.Lacks(ctx) {
		if !request.AllowPartial {
			return nil, &loss.IncompleteError{Topic: request.Machine, Lacks: []loss.Lack{lack}}
		}
		e.note(query.Doubts{Lacks: []loss.Lack{lack}, Warnings: []string{lack.Text}})
	}
	q, shotsFound := request.Query, map[string]bool{}
	q.AnyNames = true
	for _, q.Topic = range request.Topics {
		if slices.ContainsFunc(q.Labels, func(label query.Label) bool { return !slices.Contains(q.Topic.Labels, label.Name) }) {
			continue
		} else if err := e.survey(ctx, &q, shotsFound); err != nil {
			return nil, err
		}
	}
	for i := range e.Shots {
		e.Shots[i].Page = pages.Page(e.Shots[i].ID)
	}
	return e, e.checkNames(&request, shotsFound)
}

// survey adds a file for a topic that has samples. The first topic fixes the time that all are read as of.
func (e *Export) survey(ctx context.Context, q *query.Query, shotsFound map[string]bool) error {
	result, err := e.engine.Count(ctx, *q, true)
	if err != nil {
		return err
	}
	defer result.Close()
	if e.AsOf == "" {
		q.AsOf, e.AsOf, e.Selection = &result.KnownAt, block.FormatTime(result.KnownAt), result.Selected()
		for _, s := range result.SelectedShots() {
			e.Shots = append(e.Shots, delivery.ShowShot(s))
		}
	}
	e.note(result.Doubts)
	file, listed := &File{Name: q.Topic.Name + ".parquet", Topic: q.Topic.Name, query: *q}, map[string]bool{}
	file.query.Progress = nil
	for t, err := range result.Tallies() {
		if err != nil {
			return err
		} else if shotsFound[t.Shot] = true; !listed[string(t.Name)+t.Unit] {
			listed[string(t.Name)+t.Unit], file.Series = true, append(file.Series, Series{t.Key, t.Labels, t.Unit})
		}
	}
	if len(file.Series) > 0 {
		e.Files = append(e.Files, file)
	}
	return nil
}

func (e *Export) note(doubts query.Doubts) {
	e.Complete = e.Complete && len(doubts.Lacks)+len(doubts.Accepted) == 0 && !doubts.Retired
	for _, warning := range doubts.Warnings {
		if !slices.Contains(e.Warnings, warning) {
			e.Warnings = append(e.Warnings, warning)
		}
	}
	for _, id := range doubts.Corrections {
		e.shaped[id] = true
	}
}

// checkNames refuses a shot or a key that no topic has, since that is most likely a slip.
func (e *Export) checkNames(request *Request, shotsFound map[string]bool) error {
	for _, s := range e.Shots {
		if !shotsFound[s.ID] && cmp.Or(s.Start, s.Trigger, s.End) == nil {
			return query.UnknownShot(e.Machine, s.ID, e.engine.Timeline(e.Machine))
		}
	}
	if len(e.Files) == 0 {
		return fmt.Errorf("%w: %s", query.ErrNotFound, strings.Join(append([]string{"no topic of " + e.Machine + " has a sample in that selection"}, e.Warnings...), "; "))
	}
	for _, key := range request.Keys {
		fits := func(s Series) bool {
			return s.Key == key || strings.Contains(key, "*") && topology.KeyMatches(key, s.Key)
		}
		if !slices.ContainsFunc(e.Files, func(f *File) bool { return slices.ContainsFunc(f.Series, fits) }) {
			return fmt.Errorf("%w: no topic of %s has the key %.256q in that selection", query.ErrNotFound, e.Machine, key)
		}
	}
	return nil
}
