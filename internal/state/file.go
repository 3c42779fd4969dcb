package state

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/base/formatversion"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/kafka/record"
)

// fileVersion is the format of state files, described in docs/formats.md.
const fileVersion = 1

// errDamaged marks a state file that the store gave, and that cannot be used.
var errDamaged = errors.New("restore it from a copy of the cold store")

// fileHeader is the first line of a state file.
type fileHeader struct {
	Version int       `json:"version"`
	Topic   string    `json:"topic"`
	Time    time.Time `json:"time"`
	// Base is the number of the full file that this one builds on. A full file has its own.
	Base int64 `json:"base"`
	// Keys is how many lines follow.
	Keys  int    `json:"keys"`
	Kafka logEnd `json:"kafka"`
	// Applied has only the counters that have changed, unless the file is a full one.
	Applied sequence.Set            `json:"applied"`
	Former  map[string]sequence.Set `json:"former,omitempty"`
	Losses  []lostUpdates           `json:"losses,omitempty"`
}

// fileLine is one key of a state file.
type fileLine struct {
	Key     string `json:"key"`
	Deleted bool   `json:"deleted,omitempty"`
	// Value and State are the record's value and its ingestd-state header.
	Value     json.RawMessage `json:"value,omitempty"`
	State     json.RawMessage `json:"state,omitempty"`
	Partition int32           `json:"partition"`
	Source    string          `json:"source,omitempty"`
	Numbers   sequence.Range  `json:"numbers,omitzero"`
	Published time.Time       `json:"published"`
	Restored  bool            `json:"restored,omitempty"`
}

func lineOf(r *kgo.Record, restored bool) *fileLine {
	stamp, _ := record.ReadStamp(r) // a tombstone may be anyone's
	line := &fileLine{
		Key: string(r.Key), Deleted: r.Value == nil, Value: r.Value, Partition: r.Partition,
		Source: stamp.Source, Numbers: stamp.Numbers, Published: time.UnixMilli(min(max(r.Timestamp.UnixMilli(), 0), math.MaxInt64/1_000_000)).UTC(), Restored: restored,
	}
	if !line.Deleted {
		line.State = json.RawMessage(record.Header(r, record.StateHeader))
	}
	return line
}

func (l *fileLine) records() keyRecords {
	r := &kgo.Record{Key: []byte(l.Key), Partition: l.Partition, Timestamp: l.Published}
	r.Headers = record.Stamp{Source: l.Source, Numbers: l.Numbers}.Headers(record.JSON)
	if !l.Deleted {
		r.Value, r.Headers = l.Value, append(r.Headers, kgo.RecordHeader{Key: record.StateHeader, Value: l.State})
	}
	if l.Restored {
		return keyRecords{restored: r}
	}
	return keyRecords{latest: r}
}

// writeFile writes a header, and a line for each of some keys.
func writeFile(out io.Writer, header *fileHeader, keys iter.Seq2[string, keyRecords]) error {
	packed, err := zstd.NewWriter(out, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
	if err != nil {
		return err
	}
	lines := json.NewEncoder(packed)
	lines.SetEscapeHTML(false) // so that a value comes back byte for byte
	err = lines.Encode(header)
	for _, records := range keys {
		if err != nil {
			break
		}
		err = lines.Encode(lineOf(records.current(), records.restored != nil))
	}
	return errors.Join(err, packed.Close())
}

// readFile returns a state file's header, and hands each line to visit unless that is nil.
func readFile(ctx context.Context, store coldstore.Store, file archive.StateFile, visit func(*fileLine)) (*fileHeader, error) {
	opened, err := store.Open(ctx, file.Name, file.Size)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	source := &storeReader{Reader: io.NewSectionReader(opened, 0, file.Size)}
	header, err := decodeFile(bufio.NewReaderSize(source, int(min(file.Size, 1<<20))), visit)
	switch {
	case source.failure != nil:
		return nil, source.failure
	case header.Version > fileVersion:
		return nil, formatversion.Newer(file.Name, header.Version, fileVersion)
	case err != nil:
		return nil, fmt.Errorf("the state file %s is damaged (%w): %w", file.Name, err, errDamaged)
	}
	return header, nil
}

func decodeFile(in io.Reader, visit func(*fileLine)) (*fileHeader, error) {
	header := &fileHeader{}
	unpacked, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
	if err != nil {
		return header, err
	}
	defer unpacked.Close()
	lines := json.NewDecoder(unpacked)
	if err := lines.Decode(header); err != nil {
		return header, err
	} else if header.Version != fileVersion {
		return header, errors.New("its first line is no header")
	} else if visit == nil {
		return header, nil
	}
	for count := 0; ; count++ {
		var line fileLine
		switch err := lines.Decode(&line); {
		case errors.Is(err, io.EOF) && count == header.Keys:
			return header, nil
		case errors.Is(err, io.EOF):
			return header, fmt.Errorf("it has %d keys, and its header says %d", count, header.Keys)
		case err != nil:
			return header, err
		case line.Partition < 0, !line.Deleted && (line.Value == nil || line.State == nil):
			return header, fmt.Errorf("line %d holds no state", count+2)
		}
		visit(&line)
	}
}

// storeReader tells a store that fails from a file that is damaged.
type storeReader struct {
	io.Reader
	failure error
}

func (r *storeReader) Read(into []byte) (int, error) {
	read, err := r.Reader.Read(into)
	if err != nil && !errors.Is(err, io.EOF) {
		r.failure = err
	}
	return read, err
}
