package cli

import (
	"cmp"
	"context"
	"net/http"
	"os"

	"github.com/alecthomas/kong"

	"github.com/ingestd/ingestd/internal/api"
)

type shotVerb struct {
	Start   announceVerb `cmd:"" help:"Start a shot, which ends the open one."`
	Trigger announceVerb `cmd:"" help:"Set the moment that a shot's t counts from."`
	End     announceVerb `cmd:"" help:"End a shot, which sends it to Parquet."`
	List    shotListVerb `cmd:"" help:"List a machine's shots."`
}

type announceVerb struct {
	Machine string `arg:"" help:"The first segment of the machine's topics."`
	ID      string `arg:"" help:"The shot."`
	At      moment `placeholder:"TIME" help:"When, if not now: RFC 3339 or nanoseconds. Announce again to correct it."`
	jsonFlag
}

func (v *announceVerb) Run(ctx context.Context, c *client, command *kong.Context) error {
	var shot api.Shot
	body := map[string]moment{command.Selected().Name: cmp.Or(v.At, "now")}
	if err := c.call(ctx, http.MethodPut, route("shots", v.Machine, v.ID), body, &shot); err != nil {
		return err
	} else if v.JSON {
		return printJSON(shot)
	}
	return printShots(shot)
}

type shotListVerb struct {
	Machine string `arg:"" help:"The first segment of the machine's topics."`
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

func printShots(shots ...api.Shot) error {
	unknown := "-"
	rows := newTable(os.Stdout, "SHOT", "START", "TRIGGER", "END")
	for _, shot := range shots {
		rows.row(shot.ID, *cmp.Or(shot.Start, &unknown), *cmp.Or(shot.Trigger, &unknown), *cmp.Or(shot.End, &unknown))
	}
	return rows.end()
}
