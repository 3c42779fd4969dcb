package sheet

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"
)

// splitter cuts text into rows and cells. encoding/csv cannot: it hides whether an
// empty cell was quoted, bounds no row, and knows neither runs of spaces nor a lone CR.
type splitter struct {
	lines     *bufio.Scanner
	separator byte
	row       Row
	nextLine  int
	unquoted  []byte
	// spans is set while the latest row has a line break inside quotes.
	spans bool
	// takeLines, if set, gets the first look at the text. It returns how many bytes and lines it has dealt with.
	takeLines func(data []byte, firstLine int) (size, lines int)
	taken     bool
}

func newSplitter(source io.Reader, separator byte) *splitter {
	s := &splitter{lines: bufio.NewScanner(source), separator: separator, nextLine: 1}
	s.lines.Buffer(make([]byte, 64<<10), MaxRowBytes)
	s.lines.Split(s.scanRow)
	return s
}

// scanRow splits the cells as it finds the row's end.
func (s *splitter) scanRow(data []byte, atEOF bool) (advance int, row []byte, err error) {
	if s.takeLines != nil {
		if size, lines := s.takeLines(data, s.nextLine); lines > 0 {
			s.nextLine, s.taken = s.nextLine+lines, true
			return size, data[:0], nil
		}
	}
	s.row.Cells, s.unquoted, s.spans = s.row.Cells[:0], s.unquoted[:0], false
	for at := 0; len(data) > 0; at++ {
		var cell Cell
		cell, at = s.scanCell(data, at)
		if len(s.row.Cells) == MaxColumns {
			return 0, nil, fmt.Errorf("it has more than %d columns, which is the limit", MaxColumns)
		} else if at < 0 && atEOF {
			return 0, nil, errors.New("a quote opens and never closes")
		} else if at < 0 || !atEOF && (at == len(data) || at == len(data)-1 && data[at] == '\r') {
			break
		}
		if s.separator != ' ' || len(cell.Text) > 0 || cell.Quoted {
			s.row.Cells = append(s.row.Cells, cell)
		}
		switch rest := data[at:]; {
		case bytes.HasPrefix(rest, []byte("\r\n")):
			return at + 2, data[:at], nil
		case len(rest) == 0 || rest[0] != s.separator:
			return min(at+1, len(data)), data[:at], nil
		}
	}
	return 0, nil, nil
}

// scanCell returns the cell that starts at an offset, and where it ends, or -1 inside quotes.
func (s *splitter) scanCell(data []byte, at int) (Cell, int) {
	for at < len(data) && data[at] == ' ' {
		at++
	}
	from, quoted := at, at < len(data) && data[at] == '"'
	start := len(s.unquoted)
	for quoted && at < len(data) && data[at] == '"' {
		length := bytes.IndexByte(data[at+1:], '"')
		if length < 0 {
			return Cell{}, -1
		} else if at > from {
			s.unquoted = append(s.unquoted, '"')
		}
		s.unquoted, at = append(s.unquoted, data[at+1:][:length]...), at+length+2
	}
	closed := at
	for at < len(data) && data[at] != s.separator && data[at] != '\n' && data[at] != '\r' {
		at++
	}
	if quoted && len(bytes.TrimSpace(data[closed:at])) == 0 {
		s.spans = s.spans || bytes.IndexByte(s.unquoted[start:], '\n') >= 0
		return Cell{s.unquoted[start:], true}, at
	}
	return Cell{Text: bytes.TrimSpace(data[from:at])}, at
}

// next returns no row and no error where takeLines has dealt with some.
func (s *splitter) next() (*Row, error) {
	s.row.Number, s.taken = s.nextLine, false
	if !s.lines.Scan() {
		err := s.lines.Err()
		if errors.Is(err, bufio.ErrTooLong) {
			err = fmt.Errorf("it is longer than %d bytes, which is the limit: is a quote left open?", MaxRowBytes)
		} else if err == nil {
			return nil, io.EOF
		}
		return nil, fmt.Errorf("line %d: %w", s.row.Number, err)
	}
	if s.taken {
		return nil, nil
	}
	s.row.Raw, s.nextLine = s.lines.Bytes(), s.nextLine+1
	if s.spans {
		s.nextLine += bytes.Count(s.row.Raw, []byte("\n"))
	}
	return &s.row, checkText(&s.row)
}

var errNULs = errors.New("it has NUL bytes, as a power cut leaves them, and may be cut")

// checkText fails for a file in another encoding. NULs after the first line spoil only their own row.
func checkText(row *Row) error {
	row.fault = nil
	if hasNULs := bytes.IndexByte(row.Raw, 0) >= 0; hasNULs && row.Number > 1 {
		for i := range row.Cells {
			row.Cells[i] = Cell{}
		}
		row.fault = errNULs
	} else if hasNULs {
		return errors.New("line 1 has NUL bytes: if the file is UTF-16, give --encoding utf-16le or utf-16be")
	} else if !utf8.Valid(row.Raw) {
		return fmt.Errorf("line %d is not UTF-8 text: name its encoding, as in --encoding latin1", row.Number)
	}
	return nil
}
