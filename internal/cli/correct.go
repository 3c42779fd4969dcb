package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/ingestd/ingestd/internal/correction"
	"github.com/ingestd/ingestd/internal/query"
	"github.com/ingestd/ingestd/internal/query/correct"
)

type correctVerb struct {
	topicArgument
	selecting
	Gain   *float64 `group:"Changing" placeholder:"G" help:"Multiply each value by this."`
	Offset *float64 `group:"Changing" placeholder:"O" help:"Add this to each value, after any gain."`
	Field  string   `group:"Changing" placeholder:"F" help:"The field for a gain or an offset, where there are several."`
	Swap   []string `group:"Changing" placeholder:"K1,K2" help:"The two keys had each other's samples."`
	Shift  string   `group:"Changing" placeholder:"D" help:"Move the times by a duration, such as -250us or 1h."`
	ToShot string   `group:"Changing" placeholder:"ID" help:"The samples belong to this shot."`
	Bad    bool     `group:"Changing" help:"Leave the samples out of reads. Over a gap, accept the loss."`
	reasonFlags
	jsonFlag
}

type reasonFlags struct {
	Why    string `placeholder:"TEXT" help:"The reason, which is kept."`
	DryRun bool   `help:"Show what it would do, and record nothing."`
}

func (f reasonFlags) reason() (correct.Reason, error) {
	if strings.TrimSpace(f.Why) == "" && !f.DryRun {
		return correct.Reason{}, usageError{errors.New("give the reason with --why, since it is kept with the correction")}
	}
	return correct.Reason{Why: f.Why, DryRun: f.DryRun}, nil
}

func (v *correctVerb) Run(ctx context.Context, c *client) (err error) {
	request := correct.Request{Gain: v.Gain, Offset: v.Offset, Field: v.Field, Swap: v.Swap, Shift: v.Shift, ToShot: v.ToShot, Bad: v.Bad}
	for _, number := range []*float64{v.Gain, v.Offset} {
		if number != nil && (math.IsNaN(*number) || math.IsInf(*number, 0)) {
			return usageError{errors.New("a gain and an offset are finite numbers: to leave samples out, give --bad")}
		}
	}
	parameters := v.parameters()
	if _, err := parseQuery(parameters); err != nil {
		return err
	} else if request.Reason, err = v.reason(); err != nil {
		return err
	}
	var outcome correct.Outcome
	if err := c.withProgress().call(ctx, http.MethodPost, route("corrections", v.Topic)+"?"+parameters.Encode(), request, &outcome); err != nil {
		return err
	}
	return v.printOutcome(&outcome)
}

// printOutcome puts the id alone on stdout, for a script to keep.
func (f jsonFlag) printOutcome(outcome *correct.Outcome) error {
	printWarnings(outcome.Warnings)
	what := printable(outcome.Topic + ": " + outcome.What)
	if outcome.Change.Undo == 0 {
		what += fmt.Sprintf(" (now %s samples of %d series)", humanize.Comma(outcome.Samples), outcome.SeriesCount)
	}
	switch {
	case f.JSON:
		return printJSON(outcome)
	case outcome.ID != 0:
		if newProgress().terminal {
			fmt.Fprintln(os.Stderr, "Recorded for", what)
		}
		fmt.Println(outcome.ID)
		return nil
	}
	rows := newTable(os.Stdout, "SERIES", "FIRST", "LAST", "COUNT")
	for _, each := range outcome.Series {
		rows.row(nameSeries(each.Key, each.Labels), each.First, each.Last, each.Count)
	}
	var err error
	if len(outcome.Series) > 0 {
		err = rows.end()
		fmt.Println()
	}
	fmt.Printf("It would correct %s. Nothing was recorded.\n", what)
	return err
}

type correctionsVerb struct {
	machineArgument
	Undo *string `placeholder:"ID" help:"Take this correction back. Reads as of an earlier time still apply it."`
	reasonFlags
	archiveFlag
	jsonFlag
}

func (v *correctionsVerb) Run(ctx context.Context, c *client) error {
	switch {
	case v.Undo == nil && v.reasonFlags != reasonFlags{}:
		return usageError{errors.New("--why and --dry-run are for --undo")}
	case v.Undo == nil:
		return v.list(ctx, c)
	case v.Archive != "":
		return usageError{errors.New("--archive only reads, so --undo needs a daemon")}
	}
	reason, err := v.reason()
	if err != nil {
		return err
	} else if err := new(correction.ID).UnmarshalText([]byte(*v.Undo)); err != nil {
		return usageError{err}
	}
	var outcome correct.Outcome
	if err := c.call(ctx, http.MethodPost, route("corrections", v.Machine, *v.Undo, "undo"), reason, &outcome); err != nil {
		return err
	}
	return v.printOutcome(&outcome)
}

func (v *correctionsVerb) list(ctx context.Context, c *client) (err error) {
	listed := []correction.Listed{}
	if v.Archive == "" {
		err = c.call(ctx, http.MethodGet, route("corrections", v.Machine), nil, &listed)
	} else {
		err = v.inArchive(ctx, func(engine *query.Engine) error {
			if topics, err := archivedTopics(ctx, engine, v.Machine); len(topics) == 0 {
				return cmp.Or(err, fmt.Errorf("the archive has no samples of a machine that is named %.256q", v.Machine))
			}
			book := engine.Corrections.Of(v.Machine)
			err := book.Refresh(ctx)
			listed = slices.AppendSeq(listed, book.Log.Listed())
			return err
		})
	}
	if err != nil {
		return err
	} else if v.JSON {
		return printJSON(listed)
	}
	rows := newTable(os.Stdout, "ID", "TIME", "BY", "TOPIC", "WHAT", "WHY")
	for _, each := range listed {
		if each.UndoneBy != 0 {
			each.What += " (undone by " + each.UndoneBy.String() + ")"
		}
		rows.row(each.ID, each.Time, each.By, each.Topic, each.What, each.Why)
	}
	return rows.end()
}

type versionsVerb struct {
	topicArgument
	Key   []string `sep:"none" placeholder:"K" help:"Only this key, or those that fit a pattern with *. Repeatable."`
	Label []string `sep:"none" placeholder:"N=V" help:"Only series with this label. Repeatable."`
	Shot  []string `sep:"none" placeholder:"ID" help:"Only this shot, the shots A..B, or last. Repeatable."`
	jsonFlag
}

func (v *versionsVerb) Run(ctx context.Context, c *client) error {
	var versions []correct.Version
	parameters := url.Values{"key": v.Key, "label": v.Label, "shot": v.Shot}
	if err := c.call(ctx, http.MethodGet, route("versions", v.Topic)+"?"+parameters.Encode(), nil, &versions); err != nil {
		return err
	} else if v.JSON {
		return printJSON(versions)
	}
	rows := newTable(os.Stdout, "SHOT", "SERIES", "VERSION", "SAMPLES", "SINCE", "CORRECTION", "BY", "WHY")
	for _, each := range versions {
		version, id := strconv.Itoa(each.Number), "-"
		if each.Current {
			version += " (current)"
		} else if each.Undone {
			version += " (undone)"
		}
		if each.Correction != 0 {
			id = each.Correction.String()
		}
		rows.row(each.Shot, nameSeries(each.Key, each.Labels), version, each.Samples, cmp.Or(each.Time, "-"), id, cmp.Or(each.By, "-"), cmp.Or(each.Why, "as recorded"))
	}
	return rows.end()
}
