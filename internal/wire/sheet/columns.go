package sheet

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ingestd/ingestd/internal/base/suggest"
	"github.com/ingestd/ingestd/internal/topology"
)

// mostNamed bounds the faults that one error names.
const mostNamed = 8

type role int

const (
	unused role = iota
	ignored
	timeRole
	identity
	field
	channel
	undeclared
	// The last three are of a table that has a row for each field.
	fieldName
	fieldValue
	measurement
)

// column is one of a file's columns, and what becomes of it.
type column struct {
	index               int
	heading, name, unit string
	role                role
	// target is the name that it is stored under, or a channel's key.
	target string
	field  *topology.Field
	scale  float64
	// scaled is set by --scale, and guessed where the column is the field only because no other is left.
	scaled, guessed bool
	// inferred is set if neither a flag nor its name says that it has readings. onlyWords is known once judged is set.
	inferred, judged, onlyWords bool
	// timing is set for a channel that has times of its own, and namedBy for a field that only has the rows which name it.
	timing  *timing
	namedBy *column
	// problem keeps it from having a value. It is no error while it has none.
	problem error

	cell   []byte
	absent bool
	// seen is set once any row has had a value in it.
	seen bool
}

func (c *column) String() string {
	if c.heading == "" {
		return fmt.Sprintf("column %d", c.index+1)
	}
	return fmt.Sprintf("column %.64q", c.heading)
}

func (r *Reader) listColumns() {
	for index := range r.grid.width() {
		c := &column{index: index, scale: 1}
		if index < len(r.grid.Names) {
			c.heading = r.grid.Names[index]
		}
		c.name, c.unit = splitUnit(c.heading)
		c.unit = cmp.Or(r.grid.unitOf(index), c.unit)
		if r.grid.states(c.heading) && len(r.grid.readings(index)) == 0 {
			c.role = ignored
		}
		r.columns = append(r.columns, c)
	}
}

// flagFor spells a flag's value for a column, with a target unless that is "", so that it can be pasted into a shell.
func (r *Reader) flagFor(c *column, target string) string {
	source := c.heading
	if byHeading, _ := r.indexColumns(); source == "" || len(source) > 64 || len(byHeading[source]) > 1 || strings.ContainsAny(source, "'=*") {
		source = fmt.Sprintf("#%d", c.index+1)
	}
	if target != "" {
		source += "=" + target
	}
	return "'" + source + "'"
}

// find returns the column that a flag names.
func (r *Reader) find(flag, source string) (*column, error) {
	var numbered []*column
	if number, _ := strconv.Atoi(strings.TrimPrefix(source, "#")); 1 <= number && number <= len(r.columns) {
		numbered = r.columns[number-1 : number]
	}
	byHeading, bySpelling := r.indexColumns()
	for _, found := range [][]*column{byHeading[source], numbered, bySpelling[fold(source)]} {
		if len(found) == 1 {
			return found[0], nil
		} else if len(found) > 1 {
			return nil, fmt.Errorf("%s: %d columns are named %.64q: give one's number, as #%d", flag, len(found), source, found[0].index+1)
		}
	}
	return nil, fmt.Errorf("%s: the file has no column %.64q%s", flag, source, suggest.Hint(source, r.grid.Names))
}

func (r *Reader) indexColumns() (byHeading, bySpelling map[string][]*column) {
	if r.named[0] == nil {
		byHeading, bySpelling = map[string][]*column{}, map[string][]*column{}
		for _, c := range r.columns {
			byHeading[c.heading] = append(byHeading[c.heading], c)
			for _, spelling := range slices.Compact([]string{fold(c.heading), fold(c.name)}) {
				bySpelling[spelling] = append(bySpelling[spelling], c)
			}
		}
		delete(bySpelling, "")
		r.named = [2]map[string][]*column{byHeading, bySpelling}
	}
	return r.named[0], r.named[1]
}

func (r *Reader) where(is func(*column) bool) []*column {
	return slices.DeleteFunc(slices.Clone(r.columns), func(c *column) bool { return !is(c) })
}

func (r *Reader) having(wanted role) []*column {
	return r.where(func(c *column) bool { return c.role == wanted })
}

func (r *Reader) isTaken(target string) bool {
	takes := func(c *column) bool { return c.target == target && c.role != channel }
	return slices.ContainsFunc(r.columns, takes) || slices.ContainsFunc(r.pivoted, takes)
}

// targets returns every name that a column can be stored under.
func (r *Reader) targets() []string {
	topic := r.options.Topic
	names := slices.Concat([]string{topology.TimeColumn, topic.Key}, topic.Labels)
	for _, each := range topic.Fields {
		names = append(names, each.Name)
	}
	for _, name := range []string{topology.ShotColumn, topology.ShotInferredColumn, topology.UnitColumn, topology.SlopeColumn, topology.InterceptColumn} {
		if topic.Identifies(name) && name != topic.Key {
			names = append(names, name)
		}
	}
	return names
}

func (r *Reader) assign(c *column, target string) error {
	topic := r.options.Topic
	if target != topology.TimeColumn && r.isTaken(target) {
		return fmt.Errorf("%s and another would both be %s: give --ignore '#%d', or --column", c, target, c.index+1)
	}
	switch at := topic.FieldIndex(target); {
	case target == topology.TimeColumn:
		r.addTimeColumn(c)
	case at >= 0:
		c.role, c.field = field, &topic.Fields[at]
		r.settleUnit(c, c.field.Unit)
	case topic.Identifies(target):
		c.role = identity
	case slices.Contains(partNames(), target):
		r.timings[0].addPart(c, slices.Index(partNames(), target))
	default:
		return fmt.Errorf("--column: %s has no %.64q%s", topic.Name, target, suggest.Hint(target, r.targets()))
	}
	c.target = target
	return nil
}

// applyFlags takes what the user has said of the columns.
func (r *Reader) applyFlags() error {
	o := r.options
	var errs []error
	each := func(flag string, mappings []string, apply func(c *column, target string) error) {
		for _, mapping := range mappings {
			source, target := cutLast(mapping)
			byHeading, _ := r.indexColumns()
			stated := flag == "--ignore" && byHeading[source] == nil && r.grid.states(source)
			if len(errs) == mostNamed || stated || source == "*" && target == "" && len(byHeading[source]) != 1 {
				continue
			}
			c, err := r.find(flag, source)
			if err == nil {
				err = apply(c, target)
			}
			if err != nil {
				errs = append(errs, err)
			}
		}
	}
	each("--column", o.Columns, r.assign)
	each("--channel", o.Channels, r.makeChannel)
	each("--ignore", o.Ignore, func(c *column, _ string) error {
		c.role = ignored
		return nil
	})
	each("--scale", o.Scales, func(c *column, factor string) (err error) {
		if c.scale, err = strconv.ParseFloat(factor, 64); err != nil || c.scale == 0 || c.scale-c.scale != 0 {
			return fmt.Errorf("--scale takes COLUMN=FACTOR, and %.32q is no factor", factor)
		}
		c.unit, c.scaled = "", true
		return nil
	})
	return errors.Join(errs...)
}

func (r *Reader) makeChannel(c *column, key string) error {
	topic := r.options.Topic
	c.role, c.field = channel, &topic.Fields[0]
	r.settleUnit(c, c.field.Unit)
	if c.target = cmp.Or(key, c.name); len(topic.Fields) > 1 {
		return fmt.Errorf("--channel is for a topic of one field, and %s has %d: use --key and --column", topic.Name, len(topic.Fields))
	} else if c.target == "" {
		return fmt.Errorf("%s has no heading, so give its key: --channel %d=KEY", c, c.index+1)
	} else if other := r.channelKeys[c.target]; other != nil && other != c && other.role == channel && other.target == c.target {
		return fmt.Errorf("two columns would be the channel %.64q: give one another key, as in --channel '#%d=KEY'", c.target, c.index+1)
	}
	r.channelKeys[c.target] = c
	return nil
}

// matchNames takes the columns whose headings say what they are: first to the letter, then loosely.
func (r *Reader) matchNames() error {
	for _, alike := range []func(c *column, name string) bool{
		func(c *column, name string) bool { return c.heading == name },
		func(c *column, name string) bool { return fold(name) != "" && fold(c.name) == fold(name) },
	} {
		for _, name := range r.options.Topic.Ignore {
			for _, c := range r.where(func(c *column) bool { return c.role == unused && alike(c, name) }) {
				c.role = ignored
			}
		}
		for _, target := range slices.DeleteFunc(r.targets(), r.isTaken) {
			for _, c := range r.where(func(c *column) bool { return c.role == unused && alike(c, target) }) {
				if err := r.assign(c, target); err != nil {
					return err
				}
			}
		}
	}
	r.findTimes()
	return nil
}

// channelName is what the channels of a wide table differ in: the key, or the first label where the shot is the key.
func (r *Reader) channelName() string {
	if topic := r.options.Topic; topic.ShotKeyed() && len(topic.Labels) > 0 {
		return topic.Labels[0]
	}
	return r.options.Topic.Key
}

// settleRest makes channels of the columns that are left if the table is wide, and else lets none have a value.
func (r *Reader) settleRest() error {
	o, topic := r.options, r.options.Topic
	rest := r.where(func(c *column) bool {
		return c.role == unused && (c.heading != "" || len(r.grid.Names) == 0 && len(r.grid.readings(c.index)) > 0)
	})
	_, fixed := r.constants[r.channelName()]
	guess := !o.Posted && len(topic.Fields) == 1 && len(r.fields())+len(r.having(channel)) == 0
	switch {
	case slices.Contains(o.Channels, "*"), guess && !fixed && !r.isTaken(r.channelName()):
		for _, c := range rest {
			if err := r.makeChannel(c, ""); err != nil {
				return err
			}
			c.guessed, c.inferred = fold(c.name) == topology.ValueColumn, true
		}
	case guess && len(rest) == 1:
		_ = r.assign(rest[0], topic.Fields[0].Name) // no other is
		rest[0].guessed, rest[0].inferred = true, true
	}
	if inferred := r.where(func(c *column) bool { return c.inferred }); len(inferred) > 0 {
		repeats := r.repeatedTimes()
		for _, c := range inferred {
			c.problem = r.doubtGuess(c, repeats)
		}
	}
	// A posted row is stored without its unknown columns, unless so many channels would each have to carry them to its dead letter.
	carried := o.Posted && len(r.having(channel))*len(r.having(unused)) <= mostCopies/2
	for _, c := range r.having(unused) {
		switch {
		case slices.Contains(o.Ignore, "*"):
			c.role = ignored
		case carried && c.heading != "":
			c.role, c.target = undeclared, c.heading
		case c.heading == "" && len(r.grid.Names) > 0:
			c.problem = fmt.Errorf("%s has a value and no heading: check --separator and --decimal, or give --ignore %d", c, c.index+1)
		default:
			c.problem = fmt.Errorf("%s is not a field, label or key of %s%s. Give --column %s, --channel or --ignore",
				c, topic.Name, strings.TrimSuffix(suggest.Hint(c.name, r.targets()), "?"), r.flagFor(c, "NAME"))
		}
	}
	return nil
}

// fields returns the columns that are stored as fields of a long table.
func (r *Reader) fields() []*column { return append(r.having(field), r.pivoted...) }

// isStray reports whether a column has no heading among others that have, so that a value in it is its row's fault.
func (r *Reader) isStray(c *column) bool {
	return c.role == unused && c.heading == "" && len(r.grid.Names) > 0
}

// checkComplete says what the rows lack to be samples.
func (r *Reader) checkComplete() error {
	topic, channels := r.options.Topic, r.having(channel)
	var errs []error
	for _, c := range r.columns {
		if c.problem != nil && !r.isStray(c) && len(r.grid.readings(c.index)) > 0 && len(errs) < mostNamed {
			errs = append(errs, c.problem)
		}
	}
	_, keyed := r.constants[topic.Key]
	_, fixed := r.constants[r.channelName()]
	switch {
	case len(errs) > 0 || r.options.Posted && len(channels) == 0 || len(r.grid.sample) == 0:
	case len(channels) > 0 && (fixed || r.isTaken(r.channelName()) || len(r.fields()) > 0):
		errs = append(errs, fmt.Errorf("with a column a channel, %s and %s come from nowhere else", r.channelName(), topic.Fields[0].Name))
	case len(channels)+len(r.fields()) == 0:
		errs = append(errs, fmt.Errorf("no column is a field of %s: name one with --column NAME=%s", topic.Name, topic.Fields[0].Name))
	case len(channels) == 0 && !keyed && !r.isTaken(topic.Key) && !topic.ShotKeyed():
		errs = append(errs, fmt.Errorf("no column is the key, %s: give --key KEY, or --column NAME=%[1]s", topic.Key))
	}
	return errors.Join(errs...)
}
