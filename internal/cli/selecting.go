package cli

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"

	"github.com/ingestd/ingestd/internal/query"
)

// selecting is the flags of every verb that selects samples.
type selecting struct {
	Key   []string `group:"Selecting" sep:"none" placeholder:"K" help:"Only this key, or those that fit a pattern with *. Repeatable."`
	Label []string `group:"Selecting" sep:"none" placeholder:"N=V" help:"Only series with this label. Repeatable."`
	Shot  []string `group:"Selecting" sep:"none" placeholder:"ID" help:"Only this shot, the shots A..B, or last. Repeatable."`
	From  *string  `group:"Selecting" placeholder:"T" help:"From this time on: RFC 3339, a date, nanoseconds, or a span back such as -1h."`
	To    *string  `group:"Selecting" placeholder:"T" help:"Up to, but not including, this time."`
	T0    *string  `group:"Selecting" name:"t0" placeholder:"S" help:"From so many seconds after the shot's trigger."`
	T1    *string  `group:"Selecting" name:"t1" placeholder:"S" help:"Up to, but not including, so many."`
}

// parameters are those of a route. A flag that is given and empty, as from an unset variable, is refused with the rest.
func (s *selecting) parameters() url.Values {
	parameters := url.Values{"key": s.Key, "label": s.Label, "shot": s.Shot}
	for name, value := range map[string]*string{"from": s.From, "to": s.To, "t0": s.T0, "t1": s.T1} {
		if value != nil {
			parameters.Set(name, *value)
		}
	}
	return parameters
}

// parseQuery checks a route's parameters here, so that a mistake is wrong usage.
func parseQuery(parameters url.Values) (query.Query, error) {
	q, err := query.Parse(parameters, "format", "field", "stat", "topic")
	if err = cmp.Or(err, moment(parameters.Get("from")).Validate(), moment(parameters.Get("to")).Validate()); err != nil {
		err = usageError{err}
	}
	return q, err
}

// reading is the flags of the verbs that read samples.
type reading struct {
	selecting
	AsOf       *string `placeholder:"TIME" help:"With the corrections, versions and shot windows that were known at this time."`
	AsRecorded bool    `help:"With no correction, and each series in its first version."`
	archiveFlag
	partialFlag
}

// parse takes the verb's own parameters too, of which it leaves out those that are empty or false.
func (r *reading) parse(more map[string]string) (url.Values, query.Query, error) {
	parameters := r.parameters()
	if r.AsOf != nil {
		parameters.Set("as_of", *r.AsOf)
	}
	maps.Copy(more, map[string]string{"allow_partial": fmt.Sprint(r.AllowPartial), "as_recorded": fmt.Sprint(r.AsRecorded)})
	for name, value := range more {
		if value != "" && value != "false" {
			parameters.Set(name, value)
		}
	}
	q, err := parseQuery(parameters)
	return parameters, q, err
}

// topicArgument is that of the verbs that are about stored samples.
type topicArgument struct {
	Topic string `arg:"" predictor:"topic" help:"A measurement topic, or a state topic that keeps its history."`
}

type machineArgument struct {
	Machine string `arg:"" predictor:"machine" help:"The first segment of the machine's topics."`
}
