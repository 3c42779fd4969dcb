package sheet

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/lineproto"
)

// MeasurementColumn has line protocol's measurement.
const MeasurementColumn = "measurement"

// named reads a format whose rows each name their own columns.
type named struct {
	names  []string
	places map[string]int
	row    Row
}

func (n *named) start(number int) {
	for i := range n.row.Cells {
		n.row.Cells[i] = Cell{Text: n.row.Cells[i].Text[:0]}
	}
	n.row.Number = number
}

func (n *named) set(name, text []byte, quoted bool) error {
	at, known := n.places[string(name)]
	if !known {
		at = len(n.names)
		if at == MaxColumns {
			return fmt.Errorf("the rows have more than %d names, which is the limit", MaxColumns)
		}
		n.names, n.places[string(name)], n.row.Cells = append(n.names, string(name)), at, append(n.row.Cells, Cell{})
	}
	n.row.Cells[at] = Cell{append(n.row.Cells[at].Text[:0], text...), quoted}
	return nil
}

// readNamed goes through the file once for its names, since any row may bring a new one.
func readNamed(open func() (io.Reader, error), rowsOf func(io.Reader, *named) rows) (*Grid, error) {
	n := &named{places: map[string]int{}}
	source, err := open()
	for next := rowsOf(source, n); err == nil; {
		_, err = next()
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	} else if source, err = open(); err != nil {
		return nil, err
	}
	g := &Grid{Names: n.names, typed: true}
	return g, g.takeSample(rowsOf(source, n))
}

// JSON reads one flat object, an array of them, or JSON Lines. It opens the text twice.
func JSON(open func() (io.Reader, error)) (*Grid, error) {
	return readNamed(open, func(source io.Reader, n *named) rows {
		bounded := &io.LimitedReader{R: source}
		tokens, number := jsontext.NewDecoder(bounded), 0
		return func() (*Row, error) {
			number, bounded.N = number+1, 2*MaxRowBytes
			n.start(number)
			err := readObject(tokens, n)
			if bounded.N == 0 {
				err = fmt.Errorf("it is longer than %d bytes, which is the limit", MaxRowBytes)
			} else if err == nil || err == io.EOF { //nolint:errorlint // a wrapped one would be a cut value
				return &n.row, err
			}
			return nil, fmt.Errorf("row %d: %s (a NaN is written in quotes, and text in UTF-8 unless --encoding says otherwise)", number, err.Error())
		}
	})
}

func readObject(tokens *jsontext.Decoder, n *named) error {
	token, err := tokens.ReadToken()
	for err == nil && (token.Kind() == ']' || token.Kind() == '[' && tokens.StackDepth() == 1) {
		token, err = tokens.ReadToken()
	}
	if err == nil && token.Kind() != '{' {
		return errors.New("it is no JSON object")
	}
	for err == nil && tokens.PeekKind() != '}' {
		var value jsontext.Value
		if token, err = tokens.ReadToken(); err != nil {
			break
		}
		name := []byte(token.String())
		if value, err = tokens.ReadValue(); err != nil || value.Kind() == 'n' {
			continue
		} else if scalar, is := block.ScalarFromJSON(value); is {
			err = n.set(name, scalar.Text, scalar.Kind == block.Words)
		} else {
			err = n.set(name, value, false)
		}
	}
	if err == nil {
		_, err = tokens.ReadToken()
	}
	return err
}

// Lines reads line protocol, and returns the first few measurements that it names. It opens the text twice.
func Lines(open func() (io.Reader, error)) (g *Grid, measurements []string, err error) {
	const mostMeasurements = 8
	g, err = readNamed(open, func(source io.Reader, n *named) rows {
		lines, parser, number := bufio.NewScanner(source), lineproto.Parser{Now: noTime, Precision: 1}, 1
		lines.Buffer(nil, MaxRowBytes)
		lines.Split(scanLine)
		return func() (*Row, error) {
			for lines.Scan() {
				n.start(number)
				number += 1 + bytes.Count(lines.Bytes(), []byte("\n"))
				n.row.Raw = lines.Bytes()
				if lineproto.Blank(n.row.Raw) {
					continue
				} else if err := checkText(&n.row); err != nil {
					return nil, err
				}
				if n.row.fault == nil {
					n.row.fault = parser.Parse(n.row.Raw)
				}
				if n.row.fault != nil {
					return &n.row, nil //nolint:nilerr // the row carries its fault
				}
				if len(measurements) < mostMeasurements && !slices.Contains(measurements, string(parser.Measurement)) {
					measurements = append(measurements, string(parser.Measurement))
				}
				return &n.row, setLine(n, &parser)
			}
			return nil, cmp.Or(lines.Err(), io.EOF)
		}
	})
	return g, measurements, err
}

const noTime = math.MinInt64

func scanLine(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if line, ended := lineproto.NextLine(data, !atEOF); ended || atEOF && len(data) > 0 {
		return min(len(line)+1, len(data)), line, nil
	}
	return 0, nil, nil
}

func setLine(n *named, line *lineproto.Parser) error {
	err := n.set([]byte(MeasurementColumn), line.Measurement, true)
	if line.Time != noTime {
		err = cmp.Or(err, n.set([]byte(topology.TimeColumn), strconv.AppendInt(nil, line.Time, 10), false))
	}
	for _, tag := range line.Tags {
		err = cmp.Or(err, n.set(tag.Name, tag.Value, true))
	}
	for _, each := range line.Fields {
		err = cmp.Or(err, n.set(each.Name, each.Value.Text, each.Value.Kind == block.Words))
	}
	return err
}
