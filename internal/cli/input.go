package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/wire/lineproto"
	"github.com/ingestd/ingestd/internal/wire/sheet"
)

// input is a file that can be read more than once.
type input struct {
	*os.File
	size             int64
	format, encoding string
	// reached is how far the latest reading has come.
	reached int64
}

// openInput copies what is no file, such as a pipe, into one that has no name.
func openInput(name, format, encoding string) (in *input, err error) {
	in = &input{File: os.Stdin, format: format, encoding: encoding}
	if name != "-" {
		if in.File, err = os.Open(name); err != nil {
			return nil, err
		}
	}
	info, err := in.Stat()
	if err != nil {
		return nil, err
	}
	if in.size = info.Size(); !info.Mode().IsRegular() {
		pipe := in.File
		if in.File, err = disk.Unnamed(""); err == nil {
			in.size, err = io.Copy(in.File, pipe)
		}
	}
	if err == nil && format == "" {
		in.format, err = in.findFormat()
	}
	return in, err
}

func (in *input) ReadAt(into []byte, at int64) (int, error) {
	n, err := in.File.ReadAt(into, at)
	in.reached = at + int64(n)
	return n, err
}

// dropOpenLine ends the input after its last line ending. A writer's buffer may have cut what follows inside a number.
func (in *input) dropOpenLine() error {
	if in.format == "parquet" || in.format == "arrow" {
		return fmt.Errorf("--growing is for text, and its format is %s", in.format)
	}
	from := max(in.size-sheet.MaxRowBytes, 0)
	tail := make([]byte, in.size-from)
	if _, err := in.ReadAt(tail, from); err != nil {
		return err
	}
	end := bytes.LastIndexAny(tail, "\r\n") + 1
	if end == 0 {
		return errors.New("it has no whole line yet")
	}
	if in.size = from + int64(end); in.size%2 == 1 && bytes.HasPrefix(tail[end:], []byte{0}) { // the other half of it, in UTF-16
		in.size++
	}
	return nil
}

func (in *input) text() (io.Reader, error) {
	return sheet.Decode(io.NewSectionReader(in, 0, in.size), in.encoding)
}

var jsonStart = regexp.MustCompile(`^\s*(\[\s*)?\{`)

func (in *input) findFormat() (string, error) {
	head := make([]byte, 64<<10)
	n, _ := in.ReadAt(head[:6], 0)
	switch start := string(head[:n]); {
	case strings.HasPrefix(start, "PAR1"):
		return "parquet", nil
	case start == "ARROW1" || strings.HasPrefix(start, "\xff\xff\xff\xff"):
		return "arrow", nil
	case strings.HasPrefix(start, "PK\x03\x04") || strings.HasPrefix(start, "\x1f\x8b"):
		return "", errors.New("the file is a workbook or is compressed: save it as CSV, or unpack it into a pipe")
	}
	text, err := in.text()
	if err != nil {
		return "", err
	}
	if n, _ = io.ReadFull(text, head); jsonStart.Match(head[:n]) {
		return "json", nil
	}
	for line := range bytes.Lines(head[:n]) {
		if line = bytes.TrimSpace(line); !lineproto.Blank(line) {
			if (&lineproto.Parser{Precision: 1}).Parse(line) == nil && !strings.EqualFold(filepath.Ext(in.Name()), ".csv") {
				return "lp", nil
			}
			break
		}
	}
	return "csv", nil
}

func (in *input) grid(options *sheet.Options) (*sheet.Grid, error) {
	switch in.format {
	case "parquet":
		return sheet.Parquet(in, in.size)
	case "arrow":
		return sheet.Arrow(io.NewSectionReader(in, 0, in.size))
	case "json", "jsonl":
		return sheet.JSON(in.text)
	case "lp":
		return in.lines(options)
	}
	text, err := in.text()
	if err != nil {
		return nil, err
	}
	return sheet.CSV(text, options)
}

// lines takes a file of one measurement, whatever its name, to be for the topic.
func (in *input) lines(options *sheet.Options) (*sheet.Grid, error) {
	grid, measurements, err := sheet.Lines(in.text)
	mentions := func(flag string) bool { return strings.HasPrefix(flag, sheet.MeasurementColumn) }
	if err != nil || slices.ContainsFunc(slices.Concat(options.Columns, options.Ignore), mentions) {
		return grid, err
	}
	isOther := func(name string) bool {
		return name != options.Topic.Name && !slices.Contains(options.Topic.Aliases, name)
	}
	if len(measurements) > 1 && slices.ContainsFunc(measurements, isOther) {
		return nil, fmt.Errorf("it has the measurements %.64q: give --column measurement=NAME to keep them apart, or POST it to /write, which sends each to its own topic", measurements)
	}
	options.Ignore = append(slices.Clip(options.Ignore), sheet.MeasurementColumn)
	return grid, nil
}

// read goes through the whole file once.
func (in *input) read(ctx context.Context, doing string, options *sheet.Options, refuse func(*sheet.Row, error) error, visit func(sheet.Chunk) error) (*sheet.Reader, error) {
	grid, err := in.grid(options)
	if err != nil {
		return nil, err
	}
	reader, err := sheet.NewReader(grid, options)
	if err != nil {
		return nil, err
	}
	shown := newProgress()
	defer shown.clear()
	for reader.Refuse = refuse; err == nil; err = cmp.Or(err, ctx.Err()) {
		var tables sheet.Chunk
		if tables, err = reader.Next(); len(tables) > 0 {
			err = cmp.Or(visit(tables), err)
		}
		shown.show("%s: %d%%, %s rows", doing, 100*in.reached/max(in.size, 1), humanize.Comma(int64(reader.Rows)))
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return reader, err
}
