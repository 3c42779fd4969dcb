package sheet

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/ingestd/ingestd/internal/base/suggest"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

var truths = map[string]byte{"true": 1, "false": 0, "t": 1, "f": 0, "yes": 1, "no": 0, "on": 1, "off": 0, "1": 1, "0": 0}

// Truth reads the usual words for true and false.
func Truth(text []byte) (truth, known bool) {
	value, known := truths[strings.ToLower(string(text))]
	return value == 1, known
}

func (r *Reader) convertCell(c *column, row *Row) (err error) {
	cell := row.cell(c.index)
	if c.role == fieldName || c.role == measurement {
		return r.checkPivot(c, cell.Text)
	} else if c.namedBy != nil && string(row.cell(c.namedBy.index).Text) != c.target {
		cell = Cell{}
	}
	text, isText := cell.Text, c.role != unused && (c.field == nil || c.field.Type == topology.String)
	c.cell = c.cell[:0]
	if isText {
		c.absent = len(text) == 0 && (!cell.Quoted || c.field == nil)
	} else {
		c.absent = len(text) == 0 || !r.grid.typed && isMissing(text)
	}
	c.absent = c.absent || len(r.options.Missing) > 0 && c.role != identity && slices.Contains(r.options.Missing, string(text))
	switch {
	case c.absent && c.target == r.options.Topic.Key && c.role == identity && !r.options.Topic.ShotKeyed() && !r.options.Posted:
		return fmt.Errorf("%s is empty, and is the key", c)
	case c.absent:
		return nil
	case c.problem != nil && !r.isStray(c):
		return &LayoutError{c.problem}
	case c.problem != nil:
		return c.problem
	case isText:
		c.cell, err = append(c.cell, r.plainText(c, cell)...), nil
	case len(c.field.Shape) > 0:
		c.cell = append(c.cell, text...)
		if !jsontext.Value(text).IsValid() {
			err = errors.New("an array is written as JSON, as in [1, 2]")
		} else {
			_, err = block.AppendFromJSON(nil, c.field, text)
		}
	case c.field.Type == topology.Bool:
		truth, known := truths[strings.ToLower(string(text))]
		c.cell = append(c.cell, truth)
		if !known {
			err = fmt.Errorf("%.64q is neither true nor false", text)
		}
	default:
		err = r.convertNumber(c, text)
	}
	if err != nil && c.inferred && !c.seen && !isNumber(text) && r.hasOnlyWords(c) {
		remedy := fmt.Sprintf("give --ignore %s, or --missing if that stands for none", r.flagFor(c, ""))
		if near := suggest.Nearest(c.name, r.targets()); near != "" {
			remedy += fmt.Sprintf(", or --column %s if that is meant", r.flagFor(c, near))
		}
		return &LayoutError{fmt.Errorf("%s has text such as %.64q, and no readings: %s", c, text, remedy)}
	} else if err != nil {
		return fmt.Errorf("%s: %w", c, err)
	}
	return nil
}

// hasOnlyWords knows a column of comments, whose rows must not be skipped as bad ones.
func (r *Reader) hasOnlyWords(c *column) bool {
	if !c.judged {
		c.judged, c.onlyWords = true, !slices.ContainsFunc(r.grid.readings(c.index), func(text []byte) bool {
			_, known := Truth(text)
			return isNumber(text) || known && c.field.Type == topology.Bool
		})
	}
	return c.onlyWords && len(c.field.Shape) == 0
}

// missingNumbers returns those of the marks of no reading that are numbers, which a file can spell in many ways.
func missingNumbers(marks []string) (numbers []float64) {
	for _, mark := range marks {
		if number, err := parseEitherMark(mark); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

func (r *Reader) plainText(c *column, cell Cell) []byte {
	switch text := cell.Text; {
	case !r.grid.typed && len(text) > 1 && text[0] == '\'' && bytes.ContainsAny(text[1:2], "=+-@\t\r"):
		return text[1:] // as a read guards it from spreadsheets
	case !cell.Quoted && (r.grid.typed && c.role == identity || c.target == topology.ShotColumn):
		return bytes.TrimSuffix(text, []byte(".0")) // as pandas writes a column of integers that has a null
	default:
		return text
	}
}

func (r *Reader) convertNumber(c *column, text []byte) error {
	value, err := r.numbers.parse(text)
	switch {
	case err != nil:
		return err
	case value.Kind == block.Words && string(value.Text) == "NaN" && !c.field.Type.Float(), value.Kind != block.Words && slices.Contains(r.missing, value.Number):
		c.absent = true
		return nil
	case c.scale != 1 && value.Kind != block.Words:
		value.Kind, value.Number = block.Decimal, value.Number*c.scale
		value.Text = strconv.AppendFloat(value.Text[:0], value.Number, 'g', -1, 64)
	}
	c.cell, err = block.AppendScalar(c.cell, c.field.Type, &value)
	return err
}
