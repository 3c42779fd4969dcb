package sheet

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ingestd/ingestd/internal/topology"
)

// A header is at most this many rows above the data: there can be units and more between.
const tallestHeading = 4

var (
	numberLike = regexp.MustCompile(`^([-+−] *)?[\d.,]*\d[\d.,' \x{a0}\x{202f}]*([eEdD][-+]?\d+)?$`)
	dateLike   = regexp.MustCompile(`^(\d{1,4}[-/.:]\d{1,2}[-/.:]\d|\d{8}T\d|\d{1,2}[- ][A-Za-z]{3,9}[- ,]+\d|[A-Za-z]{3,9} \d{1,2},? \d{4})`)
)

func dataColumns(row *Row) (columns []int) {
	for column, cell := range row.Cells {
		if numberLike.Match(cell.Text) || dateLike.Match(cell.Text) {
			columns = append(columns, column)
		}
	}
	return columns
}

// signature is the columns in which the data has numbers or dates.
type signature []int

// signatureOf goes by the last few rows, which no preamble reaches.
func signatureOf(rows []*Row) (s signature) {
	const judged = 5
	counts, taken := map[int]int{}, 0
	for _, row := range slices.Backward(rows) {
		columns := dataColumns(row)
		if taken == judged || taken > 0 && len(columns) == 0 && row.filled() > 1 {
			break
		}
		for _, column := range columns {
			counts[column]++
		}
		taken += min(len(columns), 1)
	}
	for column, count := range counts {
		if 2*count > taken {
			s = append(s, column)
		}
	}
	slices.Sort(s)
	return s
}

func (s signature) hits(row *Row) int {
	return len(slices.DeleteFunc(dataColumns(row), func(column int) bool { return !slices.Contains(s, column) }))
}

func (s signature) leads(row *Row) bool { return len(s) > 0 && slices.Contains(dataColumns(row), s[0]) }

// lacksReadings reports whether a row is data but for readings that are missing.
func (s signature) lacksReadings(row *Row) bool {
	numbers := dataColumns(row)
	return len(s) > 0 && !slices.ContainsFunc(s, func(column int) bool { return !isMissing(row.cell(column).Text) && !slices.Contains(numbers, column) })
}

// knownNames counts the different names in a row that say what their column is.
func (o *Options) knownNames(row *Row) int {
	known := slices.Concat(timeNames, []string{o.Topic.Key, topology.ShotColumn}, o.Topic.Labels)
	for _, field := range o.Topic.Fields {
		known = append(known, field.Name)
	}
	for _, mapping := range slices.Concat(o.Columns, o.Channels) {
		if source, _ := cutLast(mapping); !numberLike.MatchString(source) {
			known = append(known, source)
		}
	}
	found := map[string]bool{}
	for _, cell := range row.Cells {
		name, _ := splitUnit(string(cell.Text))
		name = fold(name)
		if name != "" && slices.ContainsFunc(known, func(each string) bool { return fold(each) == name }) {
			found[name] = true
		}
	}
	return len(found)
}

// findHeader takes the title, the header and the units off the sampled rows.
func (g *Grid) findHeader(o *Options) error {
	rows := slices.DeleteFunc(slices.Clone(g.sample), func(row *Row) bool { return row.filled() == 0 })
	s := signatureOf(rows)
	var header int
	if o.HeaderLine == nil {
		header = guessHeader(rows, s, o)
	} else if header = slices.IndexFunc(rows, func(row *Row) bool { return row.Number == *o.HeaderLine }); header < 0 && *o.HeaderLine > 0 {
		return fmt.Errorf("--header-line: line %d is empty, or is not among the first %d", *o.HeaderLine, len(g.sample))
	}
	if header < 0 {
		g.Notes = append(g.Notes, "there is no header")
		return nil
	}
	for _, cell := range rows[header].Cells {
		g.Names = append(g.Names, strings.TrimSpace(string(cell.Text)))
	}
	if name, commented := strings.CutPrefix(g.Names[0], "#"); commented && name == "" && g.separator == ' ' {
		g.Names = g.Names[1:]
	} else if commented && name != "" {
		g.Names[0] = strings.TrimSpace(name)
	}
	g.Notes = append(g.Notes, fmt.Sprintf("the header is line %d", rows[header].Number))
	g.readPreamble(rows[:header])
	last, hadUnits := header, false
	for last+1 < min(len(rows), header+tallestHeading) && s.describes(rows[last+1], rows[header], o) {
		last++
		hasUnits := slices.ContainsFunc(s, func(column int) bool { return isUnitCell(rows[last].cell(column)) })
		if last == header+1 || hasUnits && !hadUnits {
			hadUnits = hasUnits
			g.Units = nil
			for column, cell := range rows[last].Cells {
				g.Units = append(g.Units, strings.Trim(string(cell.Text), "()[] "))
				g.noteStatement(cellText(rows[header].cell(column)), cell)
			}
		}
		g.describing = append(g.describing, rows[last])
		g.Notes = append(g.Notes, fmt.Sprintf("line %d describes the columns", rows[last].Number))
		if !slices.ContainsFunc(rows[last].Cells, isUnitCell) {
			g.doubted = rows[last].Number
		}
	}
	g.sample = g.sample[slices.Index(g.sample, rows[last])+1:]
	return nil
}

func isUnitCell(cell Cell) bool { return isUnit(strings.Trim(string(cell.Text), "()[] ")) }

// readPreamble takes what the rows above the header, and the header itself, state of the times and the units.
func (g *Grid) readPreamble(rows []*Row) {
	for _, row := range rows {
		label := cellText(row.cell(0))
		g.noteStatement(label, row.Cells[1:]...)
		if strings.Contains(fold(label), "unit") && row.filled() > 1 && !slices.ContainsFunc(row.Cells[1:], func(cell Cell) bool {
			return len(cell.Text) > 0 && (!isUnitCell(cell) || durationOf(cellText(cell)) > 0)
		}) {
			g.Units = []string{""}
			for _, cell := range row.Cells[1:] {
				g.Units = append(g.Units, cellText(cell))
			}
			g.Notes = append(g.Notes, fmt.Sprintf("line %d has the units", row.Number))
		}
	}
	for _, name := range g.Names {
		g.noteStatement(name)
	}
}

// describes reports whether a row under the header has words where the data has numbers, as units are. Missing readings are no words.
func (s signature) describes(row, header *Row, o *Options) bool {
	for column, cell := range row.Cells {
		if fold(string(header.cell(column).Text)) == fold(o.Topic.Key) && !isMissing(cell.Text) && !slices.Contains(s, column) {
			return false
		}
	}
	return s.hits(row) == 0 && slices.ContainsFunc(s, func(column int) bool {
		_, special := specialNumbers[strings.ToLower(string(row.cell(column).Text))]
		return !isMissing(row.cell(column).Text) && !special
	})
}

// guessHeader returns the header's place among rows that are not empty, or -1.
func guessHeader(rows []*Row, s signature, o *Options) int {
	const longestPreamble = 500
	rows = rows[:min(len(rows), longestPreamble)]
	data := s.firstData(rows)
	for at, row := range rows {
		// A line of a preamble can look like data of one number, but hardly like data of two.
		if o.knownNames(row) > 1 && !s.leads(row) && (data < 0 || at < data || len(s) < 2) {
			return at
		}
	}
	if data < 0 {
		return min(len(rows)-1, 0)
	}
	// A first row that starts with an empty cell is rather a header of numbers.
	isData := func(at int) bool {
		return s.leads(rows[at]) || s.lacksReadings(rows[at]) && (at > 0 || len(rows[at].cell(0).Text) > 0)
	}
	for data > 0 && isData(data-1) && o.knownNames(rows[data-1]) == 0 {
		data--
	}
	header, best := -1, -1
	for at := max(data-tallestHeading, 0); at < data; at++ {
		if score := 6*o.knownNames(rows[at]) + s.headerScore(rows[at]); score >= best {
			header, best = at, score
		}
	}
	return header
}

// firstData returns the place of the first row that looks like data, or -1.
func (s signature) firstData(rows []*Row) int {
	isData := func(row *Row) bool { return s.leads(row) && s.hits(row) >= min(len(s), 2) }
	first := slices.IndexFunc(rows, isData)
	if first < 0 || len(rows[len(rows)-1].cell(0).Text) > 0 {
		return first
	}
	// Where the data leaves its first column empty, numbers that have a label there belong to a preamble, if a header follows them.
	unlabelled := slices.IndexFunc(rows, func(row *Row) bool { return isData(row) && len(row.cell(0).Text) == 0 })
	if unlabelled > first && s[0] > 0 && s.hits(rows[unlabelled-1]) == 0 && !s.lacksReadings(rows[unlabelled-1]) {
		return unlabelled
	}
	return first
}

// headerScore prefers a row that has a heading for each column of numbers, but perhaps for the very first, and is no row of units.
func (s signature) headerScore(row *Row) (score int) {
	empty := slices.DeleteFunc(slices.Clone(s), func(column int) bool { return len(row.cell(column).Text) > 0 })
	if len(empty) == 0 {
		score = 3
	} else if len(empty) == 1 && empty[0] == 0 && len(s) > 1 {
		score = 2
	}
	if units := slices.DeleteFunc(slices.Clone(s), func(column int) bool { return !isUnitCell(row.cell(column)) }); 2*len(units) < len(s) {
		score += 2
	}
	return score
}
