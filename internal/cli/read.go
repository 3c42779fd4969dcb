package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/ingestd/ingestd/internal/api"
	"github.com/ingestd/ingestd/internal/query"
	"github.com/ingestd/ingestd/internal/wire/tabular"
)

type readVerb struct {
	topicArgument
	reading
	Previous bool   `help:"Also give each series' last sample before the window."`
	Points   string `placeholder:"N" help:"At most so many real samples of each series, with its extremes."`
	Resample string `placeholder:"D" help:"A row for each step of this length, such as 1ms, in place of the samples."`
	Method   string `placeholder:"NAME" help:"How a step gets its value: mean (the default), min, max, last or linear."`
	Raw      bool   `help:"Give the digitizer's counts instead of values."`
	Format   string `enum:"csv,jsonl,arrow,parquet" default:"csv" help:"One of ${enum}."`
}

func (v *readVerb) Run(ctx context.Context, c *client) error {
	parameters, q, err := v.parse(map[string]string{
		"format": v.Format, "points": v.Points, "raw": fmt.Sprint(v.Raw), "previous": fmt.Sprint(v.Previous), "resample": v.Resample, "method": v.Method,
	})
	if err != nil {
		return err
	}
	return v.writeResult(ctx, c, os.Stdout, "samples", v.Topic, parameters, q, func(engine *query.Engine, q query.Query) (*query.Result, error) {
		return engine.Plan(ctx, q)
	})
}

// writeResult writes the table that a route gives for a topic, or that plan makes of a cold store.
func (r *reading) writeResult(ctx context.Context, c *client, out io.Writer, verb, topic string, parameters url.Values, q query.Query, plan planner) error {
	format, _ := tabular.Find(parameters.Get("format"), false) // the flag has been checked
	if r.Archive != "" {
		return r.readArchive(ctx, topic, q, plan, func(result *query.Result) error { return result.Write(out, format) })
	}
	err := c.withProgress().download(ctx, route(verb, topic)+"?"+parameters.Encode(), out)
	if errors.Is(err, errBrokenOff) {
		format.BreakOff(out) // a daemon that died could not
	}
	return err
}

type keysVerb struct {
	topicArgument
	reading
	jsonFlag
}

func (v *keysVerb) Run(ctx context.Context, c *client) error {
	series := []api.Series{}
	parameters, q, err := v.parse(map[string]string{})
	if err == nil && v.Archive == "" {
		err = c.withProgress().call(ctx, http.MethodGet, route("keys", v.Topic)+"?"+parameters.Encode(), nil, &series)
	} else if err == nil {
		count := func(engine *query.Engine, q query.Query) (*query.Result, error) { return engine.Count(ctx, q, false) }
		err = v.readArchive(ctx, v.Topic, q, count, func(result *query.Result) error {
			for tally, err := range result.Tallies() {
				if err != nil {
					return err
				}
				series = append(series, api.ShowSeries(tally))
			}
			return nil
		})
	}
	if err != nil {
		return err
	} else if v.JSON {
		return printJSON(series)
	}
	rows := newTable(os.Stdout, "SERIES", "UNIT", "FIRST", "LAST", "COUNT")
	for _, each := range series {
		rows.row(nameSeries(each.Key, each.Labels), each.Unit, each.First, each.Last, each.Count)
	}
	return rows.end()
}

func nameSeries(key string, labels map[string]string) string {
	parts := []string{key}
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		parts = append(parts, name+"="+labels[name])
	}
	return strings.Join(parts, " ")
}
