package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/ingestd/ingestd/internal/api"
	"github.com/ingestd/ingestd/internal/query/catalogue"
)

type shotSetVerb struct {
	machineArgument
	ID         string   `arg:"" help:"The shot, or last."`
	Attributes []string `arg:"" sep:"none" name:"name=value" help:"A value is a number, true, false or text. In double quotes it is always text, and NAME= takes it away."`
	jsonFlag
}

func (v *shotSetVerb) Run(ctx context.Context, c *client) error {
	values := map[string]json.RawMessage{}
	for _, pair := range v.Attributes {
		name, value, found := strings.Cut(pair, "=")
		if !found {
			return usageError{fmt.Errorf("%.64q is not NAME=VALUE", pair)}
		} else if values[name] != nil {
			return usageError{fmt.Errorf("%.64q is given more than once, and takes one value", name)}
		}
		values[name] = catalogue.Spelled(value)
	}
	shots := make([]api.Shot, 1)
	if err := c.call(ctx, http.MethodPost, route("attributes", v.Machine), catalogue.Attributes{v.ID: values}, &shots); err != nil {
		return err
	} else if v.JSON {
		return printJSON(shots[0])
	}
	return printPage(shots[0])
}

type shotNoteVerb struct {
	machineArgument
	ID   string `arg:"" help:"The shot, or last."`
	Text string `arg:"" help:"The note, in quotes."`
	jsonFlag
}

func (v *shotNoteVerb) Run(ctx context.Context, c *client) error {
	var shot api.Shot
	if err := c.call(ctx, http.MethodPost, route("notes", v.Machine, v.ID), map[string]string{"text": v.Text}, &shot); err != nil {
		return err
	} else if v.JSON {
		return printJSON(shot)
	}
	return printPage(shot)
}

type shotListVerb struct {
	machineArgument
	Where []string `sep:"none" placeholder:"CONDITION" help:"Only the shots of which this holds, such as 'ip>1e6', gas=D2 or note~locked. Repeatable."`
	partialFlag
	jsonFlag
}

func (v *shotListVerb) Run(ctx context.Context, c *client) error {
	const mostColumns = 8
	var shots []api.Shot
	parameters := url.Values{"where": v.Where, "allow_partial": {fmt.Sprint(v.AllowPartial)}}
	if err := c.call(ctx, http.MethodGet, route("shots", v.Machine)+"?"+parameters.Encode(), nil, &shots); err != nil {
		return err
	} else if v.JSON {
		return printJSON(shots)
	}
	names := map[string]bool{}
	for _, shot := range shots {
		for name := range shot.Attributes {
			names[name] = true
		}
	}
	columns := slices.Sorted(maps.Keys(names))
	if len(columns) > mostColumns { // more than a line has room for
		columns = slices.DeleteFunc(columns, func(name string) bool {
			return !slices.ContainsFunc(v.Where, func(condition string) bool { return catalogue.NameIn(condition) == name })
		})
	}
	return printShots(shots, columns...)
}

// printPage shows a shot with all its attributes and notes.
func printPage(shot api.Shot) error {
	err := printShots([]api.Shot{shot})
	if len(shot.Attributes) > 0 {
		fmt.Println()
		rows := newTable(os.Stdout, "ATTRIBUTE", "VALUE")
		for _, name := range slices.Sorted(maps.Keys(shot.Attributes)) {
			rows.row(name, showValue(shot.Attributes[name]))
		}
		err = errors.Join(err, rows.end())
	}
	if len(shot.Notes) > 0 {
		fmt.Println()
		rows := newTable(os.Stdout, "NOTED", "BY", "TEXT")
		for _, note := range shot.Notes {
			rows.row(note.Time, note.By, note.Text)
		}
		err = errors.Join(err, rows.end())
	}
	return err
}

// showValue leaves the quotes off text.
func showValue(value json.RawMessage) string {
	text := string(value)
	_ = json.Unmarshal(value, &text) // which leaves any other value as it is
	return text
}
