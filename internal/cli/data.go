package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/ingestd/ingestd/internal/api"
)

// moment is a flag that holds a time. The daemon's clock settles what "now" is.
type moment string

func (m moment) Validate() error {
	if m == "" {
		return nil
	}
	_, err := api.ParseMoment(string(m))
	return err
}

type readVerb struct {
	Topic  string   `arg:"" help:"A measurement topic, or a state topic that keeps its history."`
	Key    []string `sep:"none" placeholder:"K" help:"Only this key. Repeatable."`
	Label  []string `sep:"none" placeholder:"N=V" help:"Only series with this label. Repeatable."`
	Shot   string   `placeholder:"ID" help:"Only this shot. Adds t, the seconds from its trigger."`
	From   moment   `placeholder:"T" help:"From this time on: RFC 3339, nanoseconds, or a span back such as -1h."`
	To     moment   `placeholder:"T" help:"Up to, but not including, this time."`
	Raw    bool     `help:"Give the digitizer's counts instead of values."`
	Format string   `enum:"csv,jsonl,arrow,parquet" default:"csv" help:"One of ${enum}."`
}

func (v *readVerb) Run(ctx context.Context, c *client) error {
	for _, label := range v.Label {
		if !strings.Contains(label, "=") {
			return usageError{fmt.Errorf("--label takes NAME=VALUE, not %q", label)}
		}
	}
	parameters := url.Values{"key": v.Key, "label": v.Label, "format": {v.Format}}
	for name, value := range map[string]string{"shot": v.Shot, "from": string(v.From), "to": string(v.To)} {
		if value != "" {
			parameters.Set(name, value)
		}
	}
	if v.Raw {
		parameters.Set("raw", "true")
	}
	return c.print(ctx, route("samples", v.Topic)+"?"+parameters.Encode())
}

type tailVerb struct {
	Pattern string `arg:"" help:"A topic, or a pattern in quotes: * is one segment, and > one or more at the end."`
}

func (v *tailVerb) Run(ctx context.Context, c *client) error {
	response, err := c.open(ctx, http.MethodGet, route("tail", v.Pattern), nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	fmt.Fprintf(os.Stderr, "ingestd: following %s (topics: %s)\n", printable(v.Pattern), response.Header.Get(api.TopicsHeader))
	if _, err = io.Copy(os.Stdout, response.Body); ctx.Err() != nil {
		return nil // which is how a tail ends
	}
	return fmt.Errorf("the tail has ended: %w", cmp.Or(err, errors.New(response.Trailer.Get(api.EndTrailer))))
}

type stateVerb struct {
	Topic  string `arg:"" help:"A state topic."`
	Key    string `arg:"" optional:"" help:"One key. Without it, a list of all."`
	Delete bool   `help:"Delete the key."`
}

func (v *stateVerb) Run(ctx context.Context, c *client) error {
	switch {
	case v.Delete && v.Key == "":
		return usageError{errors.New("--delete needs a key")}
	case v.Delete:
		return c.call(ctx, http.MethodDelete, route("state", v.Topic, v.Key), nil, nil)
	case v.Key == "":
		return c.print(ctx, route("state", v.Topic))
	default:
		return c.print(ctx, route("state", v.Topic, v.Key))
	}
}
