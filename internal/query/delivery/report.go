// Package delivery says what a shot has and lacks, against what was expected at its time.
//
// A report is worked out from the samples when it is asked for, so it follows every late upload and amendment.
package delivery

import (
	"slices"

	"github.com/ingestd/ingestd/internal/correction"
	"github.com/ingestd/ingestd/internal/query/catalogue"
	"github.com/ingestd/ingestd/internal/shot"
)

// Verdict says how far a shot, a feed or a series has delivered.
type Verdict string

// The verdicts.
const (
	Whole Verdict = "whole"
	// Hidden is for what the caller may not read. A shot has it if all that the caller may read is whole.
	Hidden Verdict = "hidden"
	// Pending samples may yet arrive, or are out of reach for now.
	Pending Verdict = "pending"
	// InDoubt samples may belong to another shot, have times that cannot be trusted, or were lost after they came.
	InDoubt Verdict = "in_doubt"
	// Short is for a series with holes, or with much less than its usual count.
	Short   Verdict = "short"
	Missing Verdict = "missing"
)

// Verdicts lists them from the best to the worst.
var Verdicts = []Verdict{Whole, Hidden, Pending, InDoubt, Short, Missing}

func worse(a, b Verdict) Verdict {
	if slices.Index(Verdicts, b) > slices.Index(Verdicts, a) {
		return b
	}
	return a
}

// Shot is a shot as the routes show it. A moment that is not known is null.
type Shot struct {
	ID      string  `json:"shot_id"`
	Start   *string `json:"start"`
	Trigger *string `json:"trigger"`
	End     *string `json:"end"`
	catalogue.Page
}

// ShowShot returns a shot as the routes show it.
func ShowShot(s shot.Shot) Shot {
	return Shot{ID: s.ID, Start: s.Start.Text(), Trigger: s.Trigger.Text(), End: s.End.Text()}
}

// Report is what a shot has and lacks.
type Report struct {
	Shot
	// Verdict is the worst of all that the report holds.
	Verdict Verdict  `json:"verdict"`
	Feeds   []Feed   `json:"feeds"`
	Series  []Series `json:"series"`
	// Faults has all that is not whole, or not yet.
	Faults   []Fault  `json:"missing"`
	Warnings []string `json:"warnings"`
	// Corrections has those that changed what the shot holds.
	Corrections []correction.ID `json:"corrections,omitempty"`
	// HiddenTopics has the machine's topics that the caller may not read, and that the report therefore leaves out.
	HiddenTopics []string `json:"hidden_topics"`
	// Uncertain is set if some samples could not be looked at, or could not be given to a shot.
	Uncertain bool `json:"uncertain"`
}

// Feed is what one feed delivered. State has no feed.
type Feed struct {
	Name    string  `json:"name"`
	Verdict Verdict `json:"verdict"`
	Series  int     `json:"series"`
	Samples int64   `json:"samples"`
}

// Series is what one feed delivered of one series.
type Series struct {
	Topic   string            `json:"topic"`
	Feed    string            `json:"feed,omitempty"`
	Key     string            `json:"key"`
	Labels  map[string]string `json:"labels"`
	Verdict Verdict           `json:"verdict"`
	Unit    string            `json:"unit"`
	First   string            `json:"first"`
	Last    string            `json:"last"`
	Count   int64             `json:"count"`
	// Usual is the count that earlier shots give reason to expect.
	Usual  int64  `json:"usual_count,omitempty"`
	Holes  int64  `json:"holes,omitempty"`
	Timing string `json:"timing,omitempty"`
}

// Fault is a feed, a topic or a series that is not whole.
type Fault struct {
	Feed    string            `json:"feed"`
	Topic   string            `json:"topic,omitempty"`
	Key     string            `json:"key,omitempty"`
	Labels  map[string]string `json:"labels,omitempty"`
	Verdict Verdict           `json:"verdict"`
	Why     string            `json:"why"`
}

func (r *Report) warn(warning string) {
	if !slices.Contains(r.Warnings, warning) {
		r.Warnings = append(r.Warnings, warning)
	}
}
