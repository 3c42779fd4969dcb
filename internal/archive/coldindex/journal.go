package coldindex

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
)

// version starts each line. A line of another version is ignored, and its file is indexed again.
const version = 4

// The kinds of line. A file has a line for each section of its runs, then one with the series that are new in it, and then its entry.
const (
	runsLine   = 'r'
	seriesLine = 's'
	entryLine  = 'e'
)

// journal is a partition's index on disk, as lines with checksums. Several processes may append to it.
type journal struct {
	path string
	file *os.File
}

// line is where some text is in a journal. The zero value is nowhere.
type line struct {
	at     int64
	length int32
}

func stampOf(kind byte, content []byte) []byte {
	return fmt.Appendf(nil, "%d%c %08x", version, kind, crc32.ChecksumIEEE(content))
}

// appendLine puts the newline first, so that a torn line before it cannot spoil this one.
func appendLine(dst []byte, kind byte, content []byte) []byte {
	return fmt.Appendf(dst, "\n%s\t%s", stampOf(kind, content), content)
}

// contentOf returns nil unless a line is intact, and of that kind.
func contentOf(text []byte, kind byte) []byte {
	stamp, content, _ := bytes.Cut(bytes.Trim(text, "\n"), []byte("\t"))
	if len(stamp) < 2 || stamp[1] != kind || !bytes.Equal(stamp, stampOf(kind, content)) {
		return nil
	}
	return content
}

func (l line) read(file *os.File, kind byte) []byte {
	text := make([]byte, l.length)
	if _, err := file.ReadAt(text, l.at); err != nil {
		return nil
	}
	return contentOf(text, kind)
}

func (j *journal) open() bool {
	if j.file != nil {
		return true
	}
	err := os.MkdirAll(filepath.Dir(j.path), 0o700)
	if err == nil {
		j.file, err = os.OpenFile(j.path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	}
	if err != nil {
		slog.Debug("the index is not kept on disk", "error", err)
	}
	return err == nil
}

// load visits each file that the journal has whole.
func (j *journal) load(partition coldfile.Ref, visit func(*summary)) {
	if _, err := os.Stat(j.path); err != nil || !j.open() {
		return
	}
	source := bufio.NewScanner(io.NewSectionReader(j.file, 0, 1<<62))
	source.Buffer(make([]byte, 64<<10), 1<<30)
	var series []SeriesName
	for at := int64(0); source.Scan(); at += int64(len(source.Bytes())) + 1 {
		text := source.Bytes()
		if content := contentOf(text, entryLine); content != nil {
			s := &summary{Entry: &Entry{Handle: Handle{Ref: partition}}, newSeries: series}
			if json.Unmarshal(content, s) == nil && s.NewSeriesCount == len(series) {
				s.journal, s.line = j.file, line{at, int32(len(text))}
				visit(s)
			}
		}
		if content := contentOf(text, seriesLine); content == nil || json.Unmarshal(content, &series) != nil {
			series = nil
		}
	}
}

// add appends a file's lines with one write, so that no other process's come between them.
func (j *journal) add(s *summary) {
	var text []byte
	for i, runs := range s.packedRuns {
		start := len(text)
		text = appendLine(text, runsLine, base64.StdEncoding.AppendEncode(nil, runs))
		s.Sections[i].Before, s.Sections[i].Length = start, len(text)-start
	}
	if s.NewSeriesCount = len(s.newSeries); s.NewSeriesCount > 0 {
		names, _ := json.Marshal(s.newSeries) // strings always marshal
		text = appendLine(text, seriesLine, names)
	}
	entryStart := len(text) + len("\n")
	for i := range s.Sections {
		s.Sections[i].Before = entryStart - s.Sections[i].Before
	}
	entry, _ := json.Marshal(s) // it holds only text and numbers
	if text = appendLine(text, entryLine, entry); !j.open() {
		return
	}
	_, err := j.file.Write(text)
	if end, seekErr := j.file.Seek(0, io.SeekCurrent); err == nil && seekErr == nil {
		length := len(text) - entryStart
		s.journal, s.line = j.file, line{end - int64(length), int32(length)}
	}
}

// discard leaves the file open for the readers that still have its entries. It is closed once it has become garbage.
func (j *journal) discard() {
	_ = os.Remove(j.path) // stale lines would only be passed over
	j.file = nil
}

func (j *journal) close() error {
	if j.file == nil {
		return nil
	}
	return j.file.Close()
}
