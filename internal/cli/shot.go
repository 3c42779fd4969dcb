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
	"github.com/ingestd/ingestd/internal/query/delivery"
)

type shotVerb struct {
	Start   announceVerb `cmd:"" help:"Start a shot, which ends the open one."`
	Trigger announceVerb `cmd:"" help:"Set the moment that a shot's t counts from."`
	End     announceVerb `cmd:"" help:"End a shot, which sends it to Parquet."`
	Set     shotSetVerb  `cmd:"" help:"Give a shot attributes, by which it can be found."`
	Note    shotNoteVerb `cmd:"" help:"Add a dated note to a shot."`
	List    shotListVerb `cmd:"" help:"List a machine's shots, or those that meet some conditions."`
	Show    shotShowVerb `cmd:"" help:"Show what each feed delivered in a shot, and what is missing."`
	Gone    shotGoneVerb `cmd:"" help:"Say that a feed or a series is gone, so that later shots do not expect it."`
}

type announceVerb struct {
	machineArgument
	ID    string `arg:"" help:"The shot."`
	At    moment `placeholder:"TIME" help:"When, if not now: RFC 3339 or nanoseconds. Announce again to correct it."`
	Amend bool   `help:"Correct this shot even though that looks like another discharge under its number."`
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
	return printShots([]api.Shot{shot})
}

type shotShowVerb struct {
	machineArgument
	ID string `arg:"" help:"The shot, or last."`
	jsonFlag
}

func (v *shotShowVerb) Run(ctx context.Context, c *client) error {
	var report delivery.Report
	if err := c.call(ctx, http.MethodGet, route("shots", v.Machine, v.ID), nil, &report); err != nil {
		return err
	}
	printWarnings(report.Warnings)
	if printCorrected(api.ListCorrections(report.Corrections)); v.JSON {
		return printJSON(report)
	}
	err := printPage(report.Shot)
	fmt.Println()
	err = errors.Join(err, printDelivered(&report))
	fmt.Println()
	printVerdict(&report)
	return err
}

func printDelivered(report *delivery.Report) error {
	rows := newTable(os.Stdout, "FEED", "TOPIC", "SERIES", "SAMPLES")
	for _, feed := range report.Feeds {
		series, samples := map[string]int{}, map[string]int64{}
		for _, each := range report.Series {
			if each.Feed == feed.Name {
				series[each.Topic]++
				samples[each.Topic] += each.Count
			}
		}
		for _, topic := range slices.Sorted(maps.Keys(series)) {
			rows.row(cmp.Or(feed.Name, "-"), topic, series[topic], samples[topic])
		}
	}
	return rows.end()
}

func printVerdict(report *delivery.Report) {
	labels := map[delivery.Verdict]string{delivery.Missing: "MISSING", delivery.Short: "SHORT", delivery.InDoubt: "IN DOUBT", delivery.Pending: "NOT YET"}
	for _, fault := range report.Faults {
		label := labels[fault.Verdict]
		if fault.Why == delivery.NotKnown {
			label = "UNSEEN"
		}
		fmt.Printf("%s %s: %s\n", label, nameFault(&fault), printable(fault.Why))
	}
	if len(report.HiddenTopics) > 0 {
		fmt.Printf("NOT VISIBLE %s: you may not read these topics, so this verdict is of only a part of the shot\n", strings.Join(report.HiddenTopics, ", "))
	}
	switch {
	case report.Verdict == delivery.Whole && len(report.Series) == 0:
		fmt.Println("The shot has no samples, and none were expected.")
	case report.Verdict == delivery.Whole:
		fmt.Println("Every expected feed and series has delivered.")
	case report.Verdict == delivery.Hidden:
		fmt.Println("The part that you may read lacks nothing.")
	case report.Verdict == delivery.Pending && report.Uncertain && len(report.Warnings) > 0:
		fmt.Println("There is no verdict yet, since not all samples could be looked at.")
	case report.Verdict == delivery.Pending:
		fmt.Println("There is no verdict yet, since the shot is under way or has only just ended.")
	}
}

func nameFault(fault *delivery.Fault) string {
	parts := []string{fault.Feed, fault.Topic, nameSeries(fault.Key, fault.Labels)}
	return printable(strings.TrimSpace(strings.Join(parts, " ")))
}

type shotGoneVerb struct {
	machineArgument
	Feed  []string          `sep:"none" placeholder:"NAME" help:"The feed that is gone, or that the series came from."`
	Topic []string          `sep:"none" predictor:"topic" placeholder:"TOPIC" help:"The topic of the series."`
	Key   []string          `sep:"none" placeholder:"KEY" help:"Only the series with this key."`
	Label map[string]string `mapsep:"none" placeholder:"N=V" help:"Only the series with this label. Repeatable."`
	Why   string            `required:"" placeholder:"TEXT" help:"The reason, which is kept."`
	jsonFlag
}

func (v *shotGoneVerb) Run(ctx context.Context, c *client) error {
	if max(len(v.Feed), len(v.Topic), len(v.Key)) > 1 {
		return errors.New("--feed, --topic and --key take one name each: run the command once for each")
	}
	gone := api.Gone{Feed: cmp.Or(v.Feed...), Topic: cmp.Or(v.Topic...), Key: cmp.Or(v.Key...), Labels: v.Label, Why: v.Why}
	var covered []delivery.Fault
	if err := c.call(ctx, http.MethodPost, route("gone", v.Machine), gone, &covered); err != nil {
		return err
	}
	if v.JSON {
		return printJSON(covered)
	}
	for _, fault := range covered {
		fmt.Println("Later shots do not expect", nameFault(&fault))
	}
	return nil
}

func printLastShots(shots []delivery.LastShot) error {
	if len(shots) == 0 {
		return nil
	}
	fmt.Println()
	rows := newTable(os.Stdout, "MACHINE", "LAST SHOT", "VERDICT", "FAULTS")
	for _, last := range shots {
		rows.row(last.Machine, last.ID, strings.ReplaceAll(string(last.Verdict), "_", " "), last.Faults)
	}
	return rows.end()
}

// printShots has a column for each of some attributes.
func printShots(shots []api.Shot, attributes ...string) error {
	unknown := "-"
	headings := []any{"SHOT", "START", "TRIGGER", "END"}
	for _, name := range attributes {
		headings = append(headings, name)
	}
	rows := newTable(os.Stdout, headings...)
	for _, shot := range shots {
		cells := []any{shot.ID, *cmp.Or(shot.Start, &unknown), *cmp.Or(shot.Trigger, &unknown), *cmp.Or(shot.End, &unknown)}
		for _, name := range attributes {
			cells = append(cells, cmp.Or(showValue(shot.Attributes[name]), unknown))
		}
		rows.row(cells...)
	}
	return rows.end()
}
