package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"

	"github.com/ingestd/ingestd/internal/api"
	"github.com/ingestd/ingestd/internal/query"
)

// moment is a flag that holds a time. The daemon's clock settles what "now" is.
type moment string

func (m moment) Validate() error {
	if m == "" {
		return nil
	} else if year, err := strconv.Atoi(string(m)); err == nil && year > 2000 && year < 2100 {
		return fmt.Errorf("a number is nanoseconds since 1970, so write the year as %d-01-01", year)
	}
	_, err := query.ParseMoment(string(m))
	return err
}

type tailVerb struct {
	Pattern string `arg:"" predictor:"topic" help:"A topic, or a pattern in quotes: * is one segment, and > one or more at the end."`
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
	Topic  string `arg:"" predictor:"topic" help:"A state topic."`
	Key    string `arg:"" optional:"" help:"One key. Without it, a list of all."`
	Delete bool   `help:"Delete the key."`
	partialFlag
}

func (v *stateVerb) Run(ctx context.Context, c *client) error {
	parameters := ""
	if v.AllowPartial {
		parameters = "?allow_partial=true"
	}
	switch {
	case v.Delete && v.Key == "":
		return usageError{errors.New("--delete needs a key")}
	case v.Delete:
		return c.call(ctx, http.MethodDelete, route("state", v.Topic, v.Key), nil, nil)
	case v.Key == "":
		return c.print(ctx, route("state", v.Topic)+parameters)
	default:
		return c.print(ctx, route("state", v.Topic, v.Key)+parameters)
	}
}
