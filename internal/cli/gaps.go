package cli

import (
	"context"
	"fmt"
	"net/http"
	"os"

	"github.com/ingestd/ingestd/internal/archive/loss"
)

type gapsVerb struct {
	List   listGapsVerb   `cmd:"" default:"withargs" help:"List the samples that were accepted and are gone."`
	Accept acceptGapsVerb `cmd:"" help:"Give up the samples of a topic's gaps for good, so that reads across them succeed again."`
}

type listGapsVerb struct {
	Topic string `arg:"" optional:"" predictor:"topic" help:"One topic, or unrouted. Without it, all."`
	jsonFlag
}

func (v *listGapsVerb) Run(ctx context.Context, c *client) error {
	path := route("gaps")
	if v.Topic != "" {
		path = route("gaps", v.Topic)
	}
	var gaps []loss.Gap
	if err := c.call(ctx, http.MethodGet, path, nil, &gaps); err != nil {
		return err
	}
	return v.printGaps(gaps, "There is no gap.")
}

type acceptGapsVerb struct {
	Topic string `arg:"" predictor:"topic" help:"The topic, or unrouted."`
	Why   string `required:"" placeholder:"TEXT" help:"The reason, which is kept with the gaps."`
	jsonFlag
}

func (v *acceptGapsVerb) Run(ctx context.Context, c *client) error {
	var gaps []loss.Gap
	if err := c.call(ctx, http.MethodPost, route("gaps", v.Topic, "accept"), map[string]string{"why": v.Why}, &gaps); err != nil {
		return err
	}
	return v.printGaps(gaps, "The topic has no open gap, so nothing was accepted.")
}

func (f jsonFlag) printGaps(gaps []loss.Gap, ifNone string) error {
	if f.JSON {
		return printJSON(gaps)
	}
	if len(gaps) == 0 {
		fmt.Println(ifNone)
		return nil
	}
	rows := newTable(os.Stdout, "TOPIC", "GAP", "ACCEPTED")
	for _, gap := range gaps {
		accepted := "no"
		if decision := gap.Accepted; decision != nil {
			accepted = fmt.Sprintf("by %s at %s: %s", decision.By, decision.Time, decision.Why)
		}
		rows.row(gap.Topic, gap.What, accepted)
	}
	return rows.end()
}
