package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/ingestd/ingestd/internal/query"
)

type statsVerb struct {
	topicArgument
	reading
	Field  []string `sep:"none" placeholder:"F" help:"Only this field. Repeatable."`
	Stat   []string `placeholder:"NAME" help:"Only these of count, min, max, mean, rms and missing. Without mean and rms, it is much quicker."`
	Raw    bool     `help:"Of the digitizer's counts instead of the values."`
	Format string   `enum:",csv,jsonl,arrow,parquet" default:"" placeholder:"NAME" help:"csv, jsonl, arrow or parquet, in place of a table."`
	jsonFlag
}

func (v *statsVerb) Run(ctx context.Context, c *client) error {
	format := cmp.Or(v.Format, "csv")
	if v.JSON && v.Format != "" {
		return usageError{errors.New("give --json or --format, and not both")}
	} else if v.JSON {
		format = "jsonl"
	}
	parameters, q, err := v.parse(map[string]string{"format": format, "raw": fmt.Sprint(v.Raw)})
	if err != nil {
		return err
	}
	parameters["field"], parameters["stat"] = v.Field, v.Stat
	write := func(out io.Writer) error {
		return v.writeResult(ctx, c, out, "stats", v.Topic, parameters, q, func(engine *query.Engine, q query.Query) (*query.Result, error) {
			return engine.Stats(ctx, q, query.Stats{Fields: v.Field, Statistics: v.Stat})
		})
	}
	if v.Format != "" {
		return write(os.Stdout)
	}
	var answer bytes.Buffer
	if err := write(&answer); err != nil {
		return err
	} else if v.JSON {
		return printLinesAsList(answer.Bytes())
	}
	return printAsTable(&answer)
}

func printLinesAsList(lines []byte) error {
	list := []json.RawMessage{}
	for line := range bytes.Lines(lines) {
		list = append(list, line)
	}
	return printJSON(list)
}

func printAsTable(text io.Reader) error {
	records, err := csv.NewReader(text).ReadAll()
	if err != nil {
		return err
	}
	var rows table
	for i, record := range records {
		cells := make([]any, len(record))
		for column, cell := range record {
			if cells[column] = cmp.Or(cell, "-"); i == 0 {
				cells[column] = strings.ToUpper(cell)
			}
		}
		if i == 0 {
			rows = newTable(os.Stdout, cells...)
		} else {
			rows.row(cells...)
		}
	}
	return rows.end()
}
