package sheet

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/ingestd/ingestd/internal/topology"
)

// A header is at most this many rows above the data: there can be units and more between.
const tallestHeading = 4

var (
	numberLike = regexp.MustCompile(`^[-+−]?[\d.,]*\d[\d.,' \x{a0}\x{202f}]*([eE][-+]?\d+)?$`)
	dateLike   = regexp.MustCompile(`^(\d{1,4}[-/.:]\d{1,2}[-/.:]\d|\d{8}T\d|\d{1,2}[- ][A-Za-z]{3,9}[- ,]+\d|[A-Za-z]{3,9} \d{1,2},? \d{4})`)
	unitInName = regexp.MustCompile(`^(.*\S)\s*(?:\(([^()]*)\)|\[([^\[\]]*)\])$`)
)

// timeNames are what a column of times is called, the surest first.
var timeNames = strings.Fields("time timestamp datetime date t x xaxis xvalue elapsed elapsedtime epoch")

// fold makes names alike that differ only in case, spaces and punctuation.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

// splitUnit takes a heading such as "Current (kA)" apart.
func splitUnit(heading string) (name, unit string) {
	if parts := unitInName.FindStringSubmatch(heading); parts != nil {
		return parts[1], parts[2] + parts[3]
	}
	return heading, ""
}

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
	last := header
	for last+1 < min(len(rows), header+tallestHeading) && s.describes(rows[last+1], rows[header], o) {
		last++
		if last == header+1 {
			for _, cell := range rows[last].Cells {
				g.Units = append(g.Units, strings.Trim(string(cell.Text), "()[] "))
			}
		}
		g.Notes = append(g.Notes, fmt.Sprintf("line %d describes the columns", rows[last].Number))
		if !slices.ContainsFunc(rows[last].Cells, func(cell Cell) bool { return isUnit(string(cell.Text)) }) {
			g.doubted = rows[last].Number
		}
	}
	g.sample = g.sample[slices.Index(g.sample, rows[last])+1:]
	return nil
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
	data := slices.IndexFunc(rows, func(row *Row) bool { return s.leads(row) && s.hits(row) >= min(len(s), 2) })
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
		score := 4 * o.knownNames(rows[at])
		if !slices.ContainsFunc(s, func(column int) bool { return len(rows[at].cell(column).Text) == 0 }) {
			score += 2
		}
		if !slices.ContainsFunc(s, func(column int) bool { return isUnit(string(rows[at].cell(column).Text)) }) {
			score++
		}
		if score >= best {
			header, best = at, score
		}
	}
	return header
}
