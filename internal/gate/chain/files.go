package chain

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/formatversion"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/parquet"
)

// The cold store has every record of a command or audit topic in Parquet, signed or not, so that it can be verified without Kafka.

const (
	filePattern = "%010d.parquet"
	// The keys of a file's metadata. The last two say which record of Kafka's it ends with.
	versionKey, lastOffsetKey, lastSumKey = "ingestd.chain_format", "ingestd.last_offset", "ingestd.last_sum"
	fullFile                              = 64 << 20
)

var recordFields = []topology.Field{
	{Name: topology.TimeColumn, Type: topology.Timestamp}, {Name: "offset", Type: topology.Int64}, {Name: "key", Type: topology.String},
	{Name: "headers", Type: topology.String}, {Name: "value", Type: topology.String}, {Name: "sum", Type: topology.String},
}

func recordsFolder(topic string) string { return path.Join(topic, "records") }

// sumOf tells a record from any that differs from it in a byte.
func sumOf(r *kgo.Record) string {
	sum := sha256.Sum256(append(digest(r.Key, r.Value), hashOfHeaders(r.Headers)...))
	return hex.EncodeToString(sum[:16])
}

// rowOf replaces bytes that are not UTF-8. No daemon signs any, so such a record fails verification in either form.
func rowOf(r *kgo.Record) *block.Table {
	pairs := make([][2]string, len(r.Headers))
	for i, header := range r.Headers {
		pairs[i] = [2]string{header.Key, string(header.Value)}
	}
	headers, _ := json.Marshal(pairs) // strings always marshal
	text := func(data []byte) []byte { return []byte(strings.ToValidUTF8(string(data), "\uFFFD")) }
	row := emptyRows()
	for i, cell := range [][]byte{
		block.Bytes([]int64{r.Timestamp.UnixNano()}), block.Bytes([]int64{r.Offset}), text(r.Key), headers, text(r.Value), []byte(sumOf(r)),
	} {
		row.Columns[i].AppendCell(cell)
	}
	row.Rows = 1
	return row
}

func emptyRows() *block.Table {
	table := &block.Table{}
	for _, field := range recordFields {
		table.Columns = append(table.Columns, block.Column{Field: field})
	}
	return table
}

// filing is one topic's files while more are added.
type filing struct {
	*Keeper
	partition *kafka.Partition
	files     []disk.Entry
	// filed counts the records that the files have, by their sums. It is set only if Kafka's log is no longer the one that they came from.
	filed map[string]int
}

// fileRecords adds files until they have all that Kafka has of a topic. Of two daemons that write the same one, the loser starts again.
func (k *Keeper) fileRecords(ctx context.Context, topic string) error {
	for {
		partitions, err := k.Cluster.Partitions(ctx, topic)
		if err != nil {
			return err
		}
		f := &filing{Keeper: k, partition: &partitions[0]}
		from, err := f.resume(ctx)
		if err != nil {
			return err
		} else if next, err := f.write(ctx, from); err != nil && !errors.Is(err, coldstore.ErrExists) || err == nil && next >= f.partition.End {
			return err
		}
	}
}

func (f *filing) read(ctx context.Context, entry disk.Entry, visit func(*parquet.Reader) error) error {
	name := path.Join(recordsFolder(f.partition.Topic), entry.Name)
	source, err := f.Archive.Store.Open(ctx, name, entry.Size)
	if err != nil {
		return err
	}
	defer source.Close()
	table, err := parquet.Open(source, entry.Size)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	} else if version, _ := strconv.Atoi(table.Metadata(versionKey)); version > Version {
		return formatversion.Newer(name, version, Version)
	}
	return visit(table)
}

// resume returns the offset after the last record that is filed, or the log's start if Kafka has another record there.
func (f *filing) resume(ctx context.Context) (from int64, err error) {
	if f.files, err = f.Archive.Store.List(ctx, recordsFolder(f.partition.Topic), ""); err != nil {
		return 0, err
	}
	f.files = slices.DeleteFunc(f.files, func(entry disk.Entry) bool { return numberOf(entry) < 0 })
	if len(f.files) == 0 {
		return f.partition.Start, nil
	}
	var last *kgo.Record
	var lastSum string
	err = f.read(ctx, f.files[len(f.files)-1], func(table *parquet.Reader) (err error) {
		offset, _ := strconv.ParseInt(table.Metadata(lastOffsetKey), 10, 64) // the sum tells if it is wrong
		if lastSum = table.Metadata(lastSumKey); offset >= f.partition.Start {
			last, err = f.Cluster.First(ctx, f.partition, offset)
		}
		return err
	})
	if err != nil {
		return 0, err
	} else if last != nil && sumOf(last) == lastSum {
		return last.Offset + 1, nil
	}
	f.filed = map[string]int{}
	for i := 0; err == nil && i < len(f.files); i++ {
		err = f.read(ctx, f.files[i], f.noteFiled)
	}
	return f.partition.Start, err
}

func numberOf(entry disk.Entry) (number int) {
	if _, err := fmt.Sscanf(entry.Name, filePattern, &number); err != nil || entry.Name != fmt.Sprintf(filePattern, number) {
		return -1
	}
	return number
}

func (f *filing) noteFiled(table *parquet.Reader) error {
	for group := range table.Groups() {
		sums, err := table.Column(group, recordFields[len(recordFields)-1])
		if err != nil {
			return err
		}
		for row := range sums.Len() {
			f.filed[string(sums.Cell(row))]++
		}
	}
	return nil
}

// write adds one file, if there are records for it, and returns the offset to go on from.
func (f *filing) write(ctx context.Context, from int64) (next int64, err error) {
	if from >= f.partition.End {
		return from, nil
	}
	upload, err := f.Archive.NewUpload(ctx)
	if err != nil {
		return from, err
	}
	defer upload.Close()
	table, metadata := parquet.NewWriter(upload, emptyRows()), map[string]string{}
	next, err = f.Cluster.Scan(ctx, f.partition, from, func(r *kgo.Record) error {
		if table.Size() >= fullFile {
			return kafka.ErrStop
		}
		sum := sumOf(r)
		metadata = map[string]string{versionKey: strconv.Itoa(Version), lastOffsetKey: strconv.FormatInt(r.Offset, 10), lastSumKey: sum}
		if f.filed[sum] > 0 {
			f.filed[sum]--
			return nil
		}
		return table.Write(rowOf(r))
	})
	if err != nil || len(metadata) == 0 {
		return next, err
	} else if err := table.Close(metadata); err != nil {
		return next, err
	}
	number := 0
	if len(f.files) > 0 {
		number = numberOf(f.files[len(f.files)-1]) + 1
	}
	return next, upload.Commit(ctx, path.Join(recordsFolder(f.partition.Topic), fmt.Sprintf(filePattern, number)))
}
