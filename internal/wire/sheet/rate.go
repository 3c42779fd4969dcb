package sheet

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/ingestd/ingestd/internal/block"
)

// Instruments that number their rows, or only list them, may state the time of row 0 and the step above them.
var (
	startNames = strings.Fields("start starttime x0 t0 xzero xorigin xstart hoffset")
	stepNames  = strings.Fields("increment xincrement xincr xinc tinc deltax deltat dt interval sampleinterval hresolution")
)

// statement is a named number above a file's rows, or one for each channel.
type statement struct {
	name    string
	numbers []float64
}

// noteStatement keeps a name of the time's start or step that comes with numbers.
func (g *Grid) noteStatement(name string, cells ...Cell) {
	if before, number, joined := strings.Cut(name, "="); joined {
		name, cells = strings.TrimSpace(before), []Cell{{Text: []byte(strings.TrimSuffix(strings.TrimSpace(number), "s"))}}
	}
	stated := statement{name: name}
	for _, cell := range cells {
		if number, err := parseEitherMark(string(cell.Text)); err == nil && number-number == 0 {
			stated.numbers = append(stated.numbers, number)
		}
	}
	if stated.numbers = slices.Compact(stated.numbers); len(stated.numbers) > 0 && slices.Contains(slices.Concat(startNames, stepNames), fold(name)) {
		g.statements = append(slices.DeleteFunc(g.statements, func(s statement) bool { return fold(s.name) == fold(name) }), stated)
	}
}

func (g *Grid) states(name string) bool {
	return slices.ContainsFunc(g.statements, func(s statement) bool { return s.name == name })
}

// stated returns the last statement under one of some names that is not ignored.
func (r *Reader) stated(names []string) *statement {
	for _, each := range slices.Backward(r.grid.statements) {
		if slices.Contains(names, fold(each.name)) && !slices.Contains(r.options.Ignore, each.name) {
			return &each
		}
	}
	return nil
}

// rateFlag is the flag to advise, with its value if the file has one.
func (r *Reader) rateFlag() string {
	if step := r.stated(stepNames); step != nil && len(step.numbers) == 1 && step.numbers[0] > 0 {
		return fmt.Sprintf("--rate %.12g (if its %s is in seconds)", 1/step.numbers[0], step.name)
	}
	return "--rate"
}

// statedStart returns the time of row 0 after the zero. A step that agrees with the rate shows that both are in seconds.
func (r *Reader) statedStart() (int64, error) {
	const rounding, longest = 1e-3, 1e8
	start, step := r.stated(startNames), r.stated(stepNames)
	switch {
	case step != nil && slices.ContainsFunc(step.numbers, func(seconds float64) bool { return math.Abs(seconds*r.options.Rate-1) > rounding }):
		return 0, fmt.Errorf("the file has %s %g, which is not %g rows a second: give %s, or --ignore '%[1]s' if the rate is right", step.name, step.numbers, r.options.Rate, r.rateFlag())
	case start == nil || slices.Equal(start.numbers, []float64{0}):
		return 0, nil
	case step == nil || len(start.numbers) > 1 || math.Abs(start.numbers[0]) > longest:
		return 0, fmt.Errorf("the file has %s %g, which may be the time of row 0: give that time to --start, with --ignore '%[1]s'", start.name, start.numbers)
	}
	r.note("row 0 is at %g s, as %s says", start.numbers[0], start.name)
	return int64(math.Round(start.numbers[0] * 1e9)), nil
}

// planRate counts rows, or takes their numbers from a column.
func (r *Reader) planRate(t *timing, indexes *column) error {
	zero, err := r.zero("--rate needs the time that the rows count from")
	if err != nil {
		return err
	}
	start, err := r.statedStart()
	clock := block.NewClock(r.options.Rate)
	if r.counts = indexes == nil; r.counts {
		r.note("there are %g rows a second", r.options.Rate)
	} else {
		r.note("%s numbers the rows, at %g a second", indexes, r.options.Rate)
	}
	t.read = func(row *Row, count int64) (_ int64, err error) {
		if indexes != nil {
			if count, err = strconv.ParseInt(string(row.cell(indexes.index).Text), 10, 64); err != nil {
				return 0, fmt.Errorf("%s: %.64q is no number of a row", indexes, row.cell(indexes.index).Text)
			}
		}
		if math.Abs(float64(zero)+float64(start)+float64(count)*1e9/r.options.Rate) >= math.MaxInt64 {
			return 0, errOutOfRange
		} else if count < 0 {
			return zero + start - clock.Elapsed(-count), nil
		}
		return zero + start + clock.Elapsed(count), nil
	}
	return err
}
