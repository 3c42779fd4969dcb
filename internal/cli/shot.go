package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/ingestd/ingestd/internal/api"
)

type shotVerb struct {
	Start   announceVerb `cmd:"" help:"Start a shot, which ends the open one."`
	Trigger announceVerb `cmd:"" help:"Set the moment that a shot's t counts from."`
	End     announceVerb `cmd:"" help:"End a shot, which sends it to Parquet."`
	List    shotListVerb `cmd:"" help:"List a machine's shots."`
	Show    shotShowVerb `cmd:"" help:"Show what each feed delivered in a shot, and what is missing."`
}

type announceVerb struct {
	Machine string `arg:"" predictor:"machine" help:"The first segment of the machine's topics."`
	ID      string `arg:"" help:"The shot."`
	At      moment `placeholder:"TIME" help:"When, if not now: RFC 3339 or nanoseconds. Announce again to correct it."`
	Amend   bool   `help:"Correct this shot even though that looks like another discharge under its number."`
	jsonFlag
}

func (v *announceVerb) Run(ctx context.Context, c *client, command *kong.Context) error {
	var shot api.Shot
	body := map[string]any{command.Selected().Name: cmp.Or(v.At, "now")}
	if v.Amend {
		body["amend"] = true
	}
	if err := c.call(ctx, http.MethodPut, route("shots", v.Machine, v.ID), body, &shot); err != nil {
		return err
	} else if v.JSON {
		return printJSON(shot)
	}
	return printShots(shot)
}

type shotListVerb struct {
	Machine string `arg:"" predictor:"machine" help:"The first segment of the machine's topics."`
	jsonFlag
}

func (v *shotListVerb) Run(ctx context.Context, c *client) error {
	var shots []api.Shot
	if err := c.call(ctx, http.MethodGet, route("shots", v.Machine), nil, &shots); err != nil {
		return err
	} else if v.JSON {
		return printJSON(shots)
	}
	return printShots(shots...)
}

type shotShowVerb struct {
	Machine string `arg:"" predictor:"machine" help:"The first segment of the machine's topics."`
	ID      string `arg:"" help:"The shot."`
	jsonFlag
}

func (v *shotShowVerb) Run(ctx context.Context, c *client) error {
	var d api.Delivery
	if err := c.call(ctx, http.MethodGet, route("shots", v.Machine, v.ID), nil, &d); err != nil {
		return err
	} else if printWarnings(d.Warnings); v.JSON {
		return printJSON(d)
	}
	err := printShots(d.Shot)
	fmt.Println()
	feeds := newTable(os.Stdout, "FEED", "TOPIC", "SERIES", "SAMPLES")
	for _, feed := range d.Feeds {
		byTopic := map[string]api.FeedDelivery{}
		for _, series := range d.Series {
			if sum := byTopic[series.Topic]; series.Feed == feed.Name {
				byTopic[series.Topic] = api.FeedDelivery{Series: sum.Series + 1, Samples: sum.Samples + series.Count}
			}
		}
		for _, topic := range slices.Sorted(maps.Keys(byTopic)) {
			feeds.row(cmp.Or(feed.Name, "-"), topic, byTopic[topic].Series, byTopic[topic].Samples)
		}
	}
	err = errors.Join(err, feeds.end())
	if fmt.Println(); len(d.Missing) == 0 {
		fmt.Println("Every expected feed and series has delivered.")
	}
	verdict := "MISSING"
	if d.Uncertain {
		verdict = "UNSEEN"
	}
	for _, m := range d.Missing {
		fmt.Printf("%s %s: %s\n", verdict, printable(strings.TrimSpace(m.Feed+" "+m.Topic+" "+nameSeries(m.Key, m.Labels))), printable(m.Why))
	}
	return err
}

func printShots(shots ...api.Shot) error {
	unknown := "-"
	rows := newTable(os.Stdout, "SHOT", "START", "TRIGGER", "END")
	for _, shot := range shots {
		rows.row(shot.ID, *cmp.Or(shot.Start, &unknown), *cmp.Or(shot.Trigger, &unknown), *cmp.Or(shot.End, &unknown))
	}
	return rows.end()
}
