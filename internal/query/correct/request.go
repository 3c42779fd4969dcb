package correct

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ingestd/ingestd/internal/base/suggest"
	"github.com/ingestd/ingestd/internal/correction"
	"github.com/ingestd/ingestd/internal/query"
	"github.com/ingestd/ingestd/internal/topology"
)

// Request is a change as a person asks for it. It has one of: a gain or an offset or both, Swap, Shift, ToShot and Bad.
type Request struct {
	Gain   *float64 `json:"gain,omitempty"`
	Offset *float64 `json:"offset,omitempty"`
	Field  string   `json:"field,omitempty"`
	Swap   []string `json:"swap,omitempty"`
	// Shift is a duration with its unit.
	Shift  string `json:"shift,omitempty"`
	ToShot string `json:"to_shot,omitempty"`
	Bad    bool   `json:"bad,omitempty"`
	Reason
}

// change checks the request against a query's topic. A swap gives the query its keys.
func (r *Request) change(q *query.Query) (change correction.Change, err error) {
	if err := checkCorrectable(q.Topic); err != nil {
		return change, err
	} else if q.View != (correction.View{}) || q.Points > 0 || q.Previous || q.Live || q.Resample.Step != 0 {
		return change, refuse("a correction selects among the samples as they are read now, by shot, key, label and time alone")
	}
	change = correction.Change{Swap: r.Swap, ToShot: r.ToShot, Bad: r.Bad}
	if r.Shift != "" {
		if change.Shift, err = query.ParseDuration(r.Shift); err != nil {
			return change, refuse("shift: %v", err)
		} else if change.Shift == 0 {
			return change, refuse("a shift of %.64s changes nothing", r.Shift)
		}
	}
	if r.Gain != nil || r.Offset != nil {
		change.Scale = &correction.Scale{Field: r.Field, Gain: *cmp.Or(r.Gain, new(1.0)), Offset: *cmp.Or(r.Offset, new(0.0))}
	}
	switch {
	case change.Count() != 1:
		return change, refuse("give one change: a gain and an offset, a swap, a shift, another shot, or that the samples are bad")
	case change.Scale != nil:
		return change, checkScale(change.Scale, q.Topic)
	case r.Field != "":
		return change, refuse("only a gain or an offset is for one field, and the other changes are for whole samples")
	case change.Swap != nil:
		return change, selectSwapped(change.Swap, q)
	case len(r.ToShot) > topology.MaxTextBytes:
		return change, refuse("the id of a shot has at most %d bytes", topology.MaxTextBytes)
	}
	return change, nil
}

func checkCorrectable(topic *topology.Topic) error {
	if topic.IsShots() {
		return refuse("a shot is corrected by announcing its moments again: see `ingestd shot --help`")
	}
	return query.CheckReadable(topic, false)
}

// checkScale also gives a scale its field, where the topic has only one.
func checkScale(scale *correction.Scale, topic *topology.Topic) error {
	fields := topic.Schema
	if topic.Counts {
		fields.Fields = []topology.Field{{Name: topology.ValueColumn, Type: topology.Float64}}
	}
	if scale.Field == "" && len(fields.Fields) == 1 {
		scale.Field = fields.Fields[0].Name
	}
	switch at := fields.FieldIndex(scale.Field); {
	case scale.Field == "":
		return refuse("%s has the fields %s: say which to correct, with --field", topic.Name, strings.Join(fields.FieldNames(), ", "))
	case topic.Counts && scale.Field == topology.CountsColumn:
		return refuse("counts stay as they were recorded, and a gain or an offset is for their value")
	case at < 0:
		return refuse("%s has no field %.64q%s", topic.Name, scale.Field, suggest.Hint(scale.Field, fields.FieldNames()))
	case !fields.Fields[at].Type.Numeric():
		return refuse("the field %s is of the type %s, and only numbers can have a gain or an offset", scale.Field, fields.Fields[at].Type)
	case scale.Gain == 1 && scale.Offset == 0:
		return refuse("a gain of 1 and an offset of 0 change nothing")
	}
	return nil
}

func selectSwapped(keys []string, q *query.Query) error {
	if len(keys) != 2 || keys[0] == keys[1] || slices.Contains(keys, "") {
		return refuse("a swap is of two different keys, as in K1,K2")
	} else if len(q.Keys) > 0 && !slices.Equal(slices.Compact(slices.Sorted(slices.Values(q.Keys))), slices.Sorted(slices.Values(keys))) {
		return refuse("a swap selects its two keys itself, so leave out --key")
	}
	q.Keys, q.NoPatterns = keys, true
	return nil
}
