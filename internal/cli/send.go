package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/ingestd/ingestd/internal/api"
	"github.com/ingestd/ingestd/internal/base/suggest"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/query"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/sheet"
	"github.com/ingestd/ingestd/internal/wire/tabular"
)

type sendVerb struct {
	Topic string `arg:"" predictor:"topic" help:"A measurement or state topic."`
	File  string `arg:"" help:"CSV, JSON, JSON Lines, line protocol, Arrow or Parquet; - is stdin."`

	Key   string   `group:"Series" placeholder:"K" help:"The key of every row."`
	Shot  string   `group:"Series" placeholder:"ID" help:"The shot of every row. Relative times count from its trigger."`
	Label []string `group:"Series" sep:"none" placeholder:"N=V" help:"A label of every row. Repeatable."`

	Start     moment  `group:"Times" placeholder:"TIME" help:"What relative times, or rows, count from."`
	Rate      float64 `group:"Times" placeholder:"HZ" help:"Rows a second, where they have no times or are numbered."`
	TimeUnit  string  `group:"Times" placeholder:"UNIT" help:"Of times that are numbers: ns, us, ms, s, min, h or d."`
	Zone      string  `group:"Times" placeholder:"ZONE" help:"Of dates that name none: UTC, Europe/Prague or +01:00."`
	DateOrder string  `group:"Times" placeholder:"ORDER" help:"dmy, mdy or ymd, where the dates do not tell."`

	Column    []string `group:"Columns, by heading or number" sep:"none" placeholder:"COL=NAME" help:"Store a column as time, a part of it such as hour, the key, a label or a field."`
	Channel   []string `group:"Columns, by heading or number" sep:"none" placeholder:"COL[=KEY]" help:"Store a column as a series of its own; * is all that are left."`
	Ignore    []string `group:"Columns, by heading or number" sep:"none" placeholder:"COL" help:"Leave a column out; * is all that are left."`
	Scale     []string `group:"Columns, by heading or number" sep:"none" placeholder:"COL=FACTOR" help:"Multiply a column, into the declared unit."`
	KeepUnits bool     `group:"Columns, by heading or number" help:"Give each series the unit that the file has for it."`

	Format     string `group:"File" enum:",csv,json,jsonl,lp,arrow,parquet" default:"" placeholder:"NAME" help:"csv, json, jsonl, lp, arrow or parquet, if its content does not tell."`
	Encoding   string `group:"File" placeholder:"NAME" help:"Of text that is not UTF-8, such as latin1."`
	Separator  string `group:"File" placeholder:"C" help:"One character, tab or space."`
	Decimal    string `group:"File" placeholder:"MARK" help:"point or comma."`
	HeaderLine *int   `group:"File" placeholder:"N" help:"The header's line, or 0 for none."`
	Missing    marks  `group:"File" sep:"none" placeholder:"TEXT" help:"A further spelling of no reading, such as -9999."`

	SkipBadRows bool   `help:"Store the other rows, instead of none, if some cannot be read."`
	Growing     bool   `help:"The file is still being written: leave a last line that has no ending to a later run."`
	Replace     bool   `help:"Store it as a new version of its series within its shot. Reads give the old version until all of it is there."`
	Why         string `placeholder:"TEXT" help:"The reason for --replace, which is kept with the version."`
	DryRun      bool   `help:"Show how each column, unit and time is read, with the first rows, and store nothing."`
}

// marks is a flag's values, which may start with a minus, as those of a plain list may not.
type marks []string

func (m *marks) Decode(ctx *kong.DecodeContext) error {
	var mark string
	err := ctx.Scan.PopValueInto("text", &mark)
	*m = append(*m, mark)
	return err
}

func (v *sendVerb) Run(ctx context.Context, c *client) error {
	if v.Why != "" && !v.Replace {
		return usageError{errors.New("--why is the reason for a new version, and so needs --replace")}
	}
	options, err := v.options(ctx, c)
	if err != nil {
		return err
	}
	file, err := openInput(v.File, v.Format, v.Encoding)
	if err != nil {
		return err
	}
	defer file.Close()
	if v.Growing {
		if err := file.dropOpenLine(); err != nil {
			return fmt.Errorf("%s: %w", v.File, err)
		}
	}
	// All of it is read before any is sent, so that a file that needs mending leaves nothing behind.
	survey, err := v.survey(ctx, file, options)
	if err != nil {
		return fmt.Errorf("%s: %w\nnothing was stored", v.File, err)
	}
	printWarnings(survey.reader.Warnings)
	if v.Replace && survey.shots[""] {
		return fmt.Errorf("%s: --replace works within a shot, so give --shot, or a shot_id in every row\nnothing was stored", v.File)
	} else if v.DryRun {
		return survey.print()
	}
	up := &upload{client: c, topic: options.Topic.Name, path: route("samples", options.Topic.Name)}
	sendAll := func() error {
		_, err := file.read(ctx, "Sending", options, func(*sheet.Row, error) error { return nil }, func(chunk sheet.Chunk) error { return up.send(ctx, chunk) })
		return err
	}
	if v.Replace {
		return up.replace(ctx, survey, cmp.Or(v.Why, "sent from "+filepath.Base(v.File)), sendAll)
	} else if err := sendAll(); err != nil {
		return fmt.Errorf("%w\n%s samples are stored so far: the same command goes on from there", err, humanize.Comma(up.stored+up.repeated))
	}
	if up.changedAt > 0 {
		printWarnings([]string{fmt.Sprintf("an earlier file also had row %d, and went on differently: what the two share after it is stored twice (for a file that is still being written, give --growing)", up.changedAt)})
	}
	fmt.Printf("%s: %s.\nStored %s, and %s were there already.\n", up.topic, survey.summary(), humanize.Comma(up.stored), humanize.Comma(up.repeated))
	return up.refusal()
}

func (v *sendVerb) options(ctx context.Context, c *client) (*sheet.Options, error) {
	topic, err := c.describe(ctx, v.Topic)
	if err != nil {
		return nil, err
	}
	o := &sheet.Options{
		Topic: topic, Key: v.Key, Shot: v.Shot, Labels: v.Label, Rate: v.Rate,
		Columns: v.Column, Channels: v.Channel, Ignore: v.Ignore, Scales: v.Scale, KeepUnits: v.KeepUnits, Missing: v.Missing,
		TimeUnit: v.TimeUnit, Zone: v.Zone, DateOrder: v.DateOrder, Separator: v.Separator, Decimal: v.Decimal, HeaderLine: v.HeaderLine,
	}
	if v.Shot != "" {
		err = v.findShot(ctx, c, o)
	}
	if v.Start != "" && err == nil {
		o.Start, err = query.ParseMoment(string(v.Start))
	}
	return o, err
}

// findShot gives the options the shot's id and its trigger, as far as the caller may know them.
func (v *sendVerb) findShot(ctx context.Context, c *client, o *sheet.Options) (err error) {
	var shots []api.Shot
	parameters := url.Values{"shot": {v.Shot}}
	if v.Shot == "last" {
		parameters = url.Values{"last": {"1"}}
	}
	o.NoTrigger = c.call(ctx, http.MethodGet, route("shots", o.Topic.Machine())+"?"+parameters.Encode(), nil, &shots)
	switch {
	case len(shots) == 0 && (v.Shot == "last" || strings.Contains(v.Shot, "..")):
		return cmp.Or(o.NoTrigger, fmt.Errorf("--shot takes one shot, and %q is none that has been announced", v.Shot))
	case len(shots) > 0:
		if o.Shot = shots[0].ID; cmp.Or(shots[0].Trigger, shots[0].Start) != nil {
			o.Trigger, err = query.ParseMoment(*cmp.Or(shots[0].Trigger, shots[0].Start))
		}
	}
	return err
}

// describe returns a topic that takes samples, as the daemon has it.
func (c *client) describe(ctx context.Context, name string) (*topology.Topic, error) {
	var described api.Topology
	if err := c.call(ctx, http.MethodGet, route("topology"), nil, &described); err != nil {
		return nil, err
	}
	var names []string
	for _, t := range described.Topics {
		if !t.Class.HasSamples() || t.Name == topology.ShotsName(strings.Split(t.Name, ".")[0]) {
			continue
		} else if t.Name == name || slices.Contains(t.Aliases, name) {
			schema := topology.Schema{Key: t.Key, Labels: t.Labels, Fields: t.Fields, Counts: t.Counts}
			return &topology.Topic{Name: t.Name, Class: t.Class, Schema: schema, Aliases: t.Aliases, Ignore: t.Ignore}, nil
		}
		names = append(append(names, t.Name), t.Aliases...)
	}
	return nil, fmt.Errorf("no topic of samples is named %.256q%s", name, suggest.Hint(name, names))
}

// survey is what a first reading of a file found.
type survey struct {
	reader      *sheet.Reader
	format      string
	samples     int64
	first, last int64
	bad         int
	preview     bytes.Buffer
	// shots has those that the rows name, and "" if some name none. It is nil unless they are needed.
	shots map[string]bool
}

func (v *sendVerb) survey(ctx context.Context, file *input, options *sheet.Options) (s *survey, err error) {
	const mostNamed = 10
	s = &survey{format: file.format, first: math.MaxInt64, last: math.MinInt64}
	if v.Replace {
		s.shots = map[string]bool{}
	}
	var causes []error
	s.reader, err = file.read(ctx, "Checking", options, func(row *sheet.Row, cause error) error {
		s.bad, cause = s.bad+1, fmt.Errorf("%s: %w", row.Place(), cause)
		if v.SkipBadRows {
			fmt.Fprintln(os.Stderr, "ingestd: skipped", printable(cause.Error()))
		} else if causes = append(causes, cause); s.bad == mostNamed {
			return errors.New("and perhaps more")
		}
		return nil
	}, s.add)
	if _, ofFile := errors.AsType[*sheet.LayoutError](err); ofFile {
		return nil, err
	} else if len(causes) > 0 && s.samples == 0 && err != nil { // every row says the same
		return nil, causes[0]
	} else if len(causes) > 0 {
		return nil, errors.Join(append(causes, err, errors.New("mend those, or give --skip-bad-rows"))...)
	} else if err == nil && s.samples == 0 {
		err = errors.New("it has no samples")
	}
	return s, err
}

func (s *survey) add(tables sheet.Chunk) error {
	const previewed = 3
	for i, table := range tables {
		at := slices.IndexFunc(table.Columns, func(c block.Column) bool { return c.Name == topology.TimeColumn })
		times := block.View[int64](table.Columns[at].Data)
		s.first, s.last = min(s.first, slices.Min(times)), max(s.last, slices.Max(times))
		if s.samples < int64(table.Rows*previewed) && i < previewed && s.preview.Len() < 1<<10 {
			start := &block.Table{Rows: min(table.Rows, previewed), Columns: table.Columns}
			lines := tabular.NewJSONLines(&s.preview, start)
			_ = errors.Join(lines.Write(start), lines.Close()) // a buffer takes all
		}
		if s.samples += int64(table.Rows); s.shots != nil {
			s.noteShots(&table.Table)
		}
	}
	return nil
}

func (s *survey) noteShots(table *block.Table) {
	at := slices.IndexFunc(table.Columns, func(c block.Column) bool { return c.Name == topology.ShotColumn })
	if at < 0 {
		s.shots[""] = true
		return
	}
	for row, column := 0, &table.Columns[at]; row < table.Rows; row = column.RunEnd(row, table.Rows) {
		s.shots[string(column.Cell(row))] = true
	}
}

func (s *survey) summary() string {
	text := fmt.Sprintf("%s %s in %s %s, from %s to %s", humanize.Comma(s.samples), english.PluralWord(int(s.samples), "sample", ""),
		humanize.Comma(int64(s.reader.Rows)), english.PluralWord(s.reader.Rows, "row", ""), block.FormatTime(s.first), block.FormatTime(s.last))
	if s.reader.Skipped > 0 {
		text += fmt.Sprintf("; %d rows are empty, comments or the header again", s.reader.Skipped)
	}
	if s.bad > 0 {
		text += fmt.Sprintf("; %d bad rows were skipped", s.bad)
	}
	return text
}

func (s *survey) print() error {
	fmt.Printf("%s.\n\n", printable(strings.Join(append([]string{"The format is " + s.format}, s.reader.Notes...), "; ")))
	uses := newTable(os.Stdout, "FROM", "FIRST CELL", "TO", "UNIT")
	for _, use := range s.reader.Describe() {
		uses.row(use.Column, use.First, use.Target, use.Unit)
	}
	err := uses.end()
	fmt.Printf("\n%s\n%s. Nothing was stored.\n", &s.preview, s.summary())
	return err
}
