package lineproto

import "bytes"

// NextLine returns the first line of data without its newline, and whether a newline ended it.
//
// A string field may hold newlines. While more data may come to close such a
// string, the line has not ended. A line that only seems to go on, because of a
// stray quote, ends at its first newline, so that it takes no good line with it.
func NextLine(data []byte, moreToCome bool) (line []byte, ended bool) {
	first := bytes.IndexByte(data, '\n')
	if first < 0 {
		return data, false
	}
	if bytes.IndexByte(data[:first], '"') < 0 || Blank(data[:first]) {
		return data[:first], true
	}
	end := scan(data, func(int) {})
	switch {
	case end == len(data) && moreToCome:
		return data, false
	case end > first && new(Parser).Parse(data[:end]) == nil:
		return data[:end], end < len(data)
	default:
		return data[:first], true
	}
}

// scan returns the offset of the first newline outside a string field, or the length of data.
// On the way it reports each backslash in a string that escapes nothing.
func scan(data []byte, plainBackslash func(at int)) int {
	inFields, inString := false, false
	for at := len(data) - len(bytes.TrimLeft(data, " ")); at < len(data); at++ {
		var next byte
		if at+1 < len(data) {
			next = data[at+1]
		}
		switch c := data[at]; {
		case c == '\\' && (inString && (next == '\\' || next == '"') || !inString && (next == ' ' || next == '=')):
			at++
		case c == '\\' && inString:
			plainBackslash(at)
		case inString:
			inString = c != '"'
		case c == '\n':
			return at
		case c == ' ':
			inFields = true
		case c == '=' && next == '"' && inFields:
			inString, at = true, at+1
		}
	}
	return len(data)
}

// protectBackslashes doubles those that escape nothing. InfluxDB and its corpus
// keep "C:\new" as it is written, and the decoder alone would see a newline in it.
func protectBackslashes(line []byte) []byte {
	if bytes.IndexByte(line, '\\') < 0 {
		return line
	}
	var protected []byte
	copied := 0
	scan(line, func(at int) { protected, copied = append(protected, line[copied:at+1]...), at })
	return append(protected, line[copied:]...)
}

// Blank reports whether a line is empty or a comment.
func Blank(line []byte) bool {
	for len(line) > 0 && line[0] == ' ' {
		line = line[1:]
	}
	return len(line) == 0 || line[0] == '#' || len(line) == 1 && line[0] == '\r'
}
