package coldindex

import (
	"bufio"
	"bytes"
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
const version = 2

// journal is a partition's index on disk: one line for each file, with a checksum. Several processes may append to it.
type journal struct {
	path string
	file *os.File
}

// line is where an entry is in a journal.
type line struct {
	file       *os.File
	at, length int64
}

func stampOf(content []byte) []byte {
	return fmt.Appendf(nil, "%d %08x", version, crc32.ChecksumIEEE(content))
}

// parts returns the entry, the schema and the runs of an intact line.
func parts(text []byte) [][]byte {
	stamp, content, _ := bytes.Cut(bytes.TrimSpace(text), []byte("\t"))
	if found := bytes.Split(content, []byte("\t")); len(found) == 3 && bytes.Equal(stamp, stampOf(content)) {
		return found
	}
	return nil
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

func (j *journal) load(partition coldfile.Ref) (summaries []*summary) {
	if _, err := os.Stat(j.path); err != nil || !j.open() {
		return nil
	}
	source := bufio.NewReaderSize(io.NewSectionReader(j.file, 0, 1<<62), 1<<20)
	for at := int64(0); ; {
		text, err := source.ReadBytes('\n')
		entry := &summary{Entry: &Entry{Ref: partition, line: line{j.file, at, int64(len(text))}}}
		if found := parts(text); found != nil && json.Unmarshal(found[0], entry) == nil {
			summaries = append(summaries, entry)
		}
		if at += int64(len(text)); err != nil {
			return summaries
		}
	}
}

// add appends an entry. The newline comes first, so that a torn line before it cannot spoil this one.
func (j *journal) add(entry *summary) {
	encoded, _ := json.Marshal(entry) // it holds only text and numbers
	content := fmt.Appendf(encoded, "\t%s\t%s", entry.contents.Schema, entry.contents.Index)
	if !j.open() {
		return
	}
	length, err := j.file.Write(fmt.Appendf(nil, "\n%s\t%s", stampOf(content), content))
	if end, seekErr := j.file.Seek(0, io.SeekCurrent); err == nil && seekErr == nil {
		entry.line = line{j.file, end - int64(length), int64(length)}
	}
}

func (l line) contents() (_ coldfile.Contents, found bool) {
	text := make([]byte, l.length)
	if _, err := l.file.ReadAt(text, l.at); err != nil {
		return coldfile.Contents{}, false
	} else if found := parts(text); found != nil {
		return coldfile.Contents{Schema: string(found[1]), Index: string(found[2])}, true
	}
	return coldfile.Contents{}, false
}

func (j *journal) discard() {
	_, _ = j.close(), os.Remove(j.path) // stale lines would only be passed over
	j.file = nil
}

func (j *journal) close() error {
	if j.file == nil {
		return nil
	}
	return j.file.Close()
}
