package sheet

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The separators that are tried, the least likely to be part of a cell first.
const separators = "\t;|, "

var separatorNames = map[string]string{"tab": "\t", `\t`: "\t", "space": " ", "comma": ",", "semicolon": ";"}

// Decode returns text of a named encoding, or of UTF-8 for "", as UTF-8 with no byte-order mark.
func Decode(source io.Reader, encoding string) (io.Reader, error) {
	var decoder transform.Transformer = transform.Nop
	if encoding != "" && !strings.EqualFold(encoding, "utf-8") {
		named, err := htmlindex.Get(encoding)
		if err != nil {
			return nil, fmt.Errorf("unknown encoding %.64q: use a name such as latin1, windows-1252 or utf-16le", encoding)
		}
		decoder = named.NewDecoder()
	}
	return transform.NewReader(source, unicode.BOMOverride(decoder)), nil
}

// CSV reads delimited text, and finds its separator and its header.
func CSV(source io.Reader, o *Options) (*Grid, error) {
	buffered := bufio.NewReaderSize(source, sampleBytes)
	head, err := buffered.Peek(sampleBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	g := &Grid{}
	if given := cmp.Or(separatorNames[o.Separator], o.Separator); len(given) > 1 || given == `"` {
		return nil, fmt.Errorf("--separator is one character, tab or space, and not %.16q", given)
	} else if given != "" {
		g.separator = given[0]
	} else {
		g.separator = findSeparator(head)
	}
	g.splitter = newSplitter(buffered, g.separator)
	if err := g.takeSample(g.splitter.next); err != nil {
		return nil, err
	}
	g.Notes = append(g.Notes, fmt.Sprintf("the separator is %q", g.separator))
	return g, g.findHeader(o)
}

// findSeparator takes the first that cuts the last sampled rows into cells, some of them numbers or dates.
func findSeparator(head []byte) byte {
	const judged = 9
	for _, candidate := range []byte(separators) {
		// A comma is the answer anyway, unless a space, the only candidate after it, could be.
		if bytes.IndexByte(head, candidate) < 0 || candidate == ',' && bytes.IndexByte(head, ' ') < 0 {
			continue
		}
		g := &Grid{}
		_ = g.takeSample(newSplitter(bytes.NewReader(head), candidate).next) // the head may end inside a row
		filled := slices.DeleteFunc(g.sample, func(row *Row) bool { return row.filled() == 0 })
		cut, withData := 0, 0
		for _, row := range filled[max(len(filled)-judged, 0):] {
			if len(row.Cells) > 1 {
				cut++
				withData += min(len(dataColumns(row)), 1)
			}
		}
		whole := bytes.Count(head, []byte(",")) == 0 && candidate != ' ' // nothing else could be meant
		if 2*cut > min(len(filled), judged) && (withData > 0 || whole) {
			return candidate
		}
	}
	return ','
}
