package cli

import (
	"context"
	"errors"
	"fmt"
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

// selecting is the flags that read and keys share.
type selecting struct {
	Topic   string   `arg:"" predictor:"topic" help:"A measurement topic, or a state topic that keeps its history."`
	Key     []string `sep:"none" placeholder:"K" help:"Only this key, or those that fit a pattern with *. Repeatable."`
	Label   []string `sep:"none" placeholder:"N=V" help:"Only series with this label. Repeatable."`
	Shot    []string `sep:"none" placeholder:"ID" help:"Only this shot, the shots A..B, or last. Repeatable."`
	From    string   `placeholder:"T" help:"From this time on: RFC 3339, a date, nanoseconds, or a span back such as -1h."`
	To      string   `placeholder:"T" help:"Up to, but not including, this time."`
	T0      string   `name:"t0" placeholder:"S" help:"From so many seconds after the shot's trigger."`
	T1      string   `name:"t1" placeholder:"S" help:"Up to, but not including, so many."`
	Archive string   `placeholder:"DIR" help:"Read a cold store, a folder or s3://BUCKET/PREFIX, with no daemon and no Kafka."`
	partialFlag
}

// parse checks the flags here, so that a mistake is wrong usage.
func (s *selecting) parse(more map[string]string) (url.Values, query.Query, error) {
	parameters := url.Values{"key": s.Key, "label": s.Label, "shot": s.Shot}
	maps.Copy(more, map[string]string{"allow_partial": fmt.Sprint(s.AllowPartial), "from": s.From, "to": s.To, "t0": s.T0, "t1": s.T1})
	for name, value := range more {
		if value != "" && value != "false" {
			parameters.Set(name, value)
		}
	}
	q, err := query.Parse(parameters, "format")
	if err != nil {
		err = usageError{err}
	}
	return parameters, q, err
}

type readVerb struct {
	selecting
	Previous bool   `help:"Also give each series' last sample before the window."`
	Points   string `placeholder:"N" help:"At most so many real samples of each series, with its extremes."`
	Raw      bool   `help:"Give the digitizer's counts instead of values."`
	Format   string `enum:"csv,jsonl,arrow,parquet" default:"csv" help:"One of ${enum}."`
}

func (v *readVerb) Run(ctx context.Context, c *client) error {
	parameters, q, err := v.parse(map[string]string{"format": v.Format, "points": v.Points, "raw": fmt.Sprint(v.Raw), "previous": fmt.Sprint(v.Previous)})
	if err != nil {
		return err
	}
	format, _ := tabular.Find(v.Format, false) // the flag has been checked
	if v.Archive == "" {
		err := c.print(ctx, route("samples", v.Topic)+"?"+parameters.Encode())
		if errors.Is(err, errBrokenOff) {
			format.BreakOff(os.Stdout) // a daemon that died could not
		}
		return err
	}
	return inArchive(ctx, v.Archive, v.Topic, q, func(engine *query.Engine, q query.Query) error {
		result, err := engine.Plan(ctx, q)
		if err != nil {
			return err
		}
		defer result.Close()
		printWarnings(result.Warnings)
		return result.Write(os.Stdout, format)
	})
}

type keysVerb struct {
	selecting
	jsonFlag
}

func (v *keysVerb) Run(ctx context.Context, c *client) error {
	series := []api.Series{}
	parameters, q, err := v.parse(map[string]string{})
	if err == nil && v.Archive == "" {
		err = c.call(ctx, http.MethodGet, route("keys", v.Topic)+"?"+parameters.Encode(), nil, &series)
	} else if err == nil {
		err = inArchive(ctx, v.Archive, v.Topic, q, func(engine *query.Engine, q query.Query) error {
			tallies, doubts, err := engine.Tally(ctx, q, false)
			printWarnings(doubts.Warnings)
			for _, tally := range tallies {
				series = append(series, api.ShowSeries(tally))
			}
			return err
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
