package main

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"github.com/apache/arrow/go/v17/arrow/ipc"
	"github.com/parquet-go/parquet-go"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/bench"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
)

// contents sums up some samples, as franz-go, Arrow and parquet-go read them. None of those shares code with what wrote them.
type contents struct {
	samples int
	// bytes is what they take in Kafka's batches or in files.
	bytes int64
	// sums has a checksum of each key's values, in their order.
	sums map[string]uint32
}

func (c *contents) add(key string, values []byte, count int) {
	if c.sums == nil {
		c.sums = map[string]uint32{}
	}
	c.samples, c.sums[key] = c.samples+count, crc32.Update(c.sums[key], crc32.IEEETable, values)
}

func (c *contents) perSample() float64 { return float64(c.bytes) / float64(c.samples) }

func (c contents) mustEqual(sent contents, where string) {
	if c.samples != sent.samples || !maps.Equal(c.sums, sent.sums) {
		panic(fmt.Sprintf("the %d samples in %s are not the %d that were sent", c.samples, where, sent.samples))
	}
}

// played returns the contents of so many samples from a copy of a digitizer.
func played(digitizer bench.Digitizer, samples int) (c contents) {
	for c.samples < samples {
		rows := min((samples-c.samples)/digitizer.Channels, mebibyte/digitizer.Channels)
		for channel, values := range digitizer.NextColumns(rows) {
			c.add(fmt.Sprint("M", channel), values, rows)
		}
	}
	return c
}

// OnFetchBatchRead is a hook of franz-go's.
func (c *contents) OnFetchBatchRead(_ kgo.BrokerMetadata, _ string, _ int32, batch kgo.FetchBatchMetrics) {
	const header = 61
	c.bytes += header + int64(batch.CompressedBytes)
}

// inKafka reads every record of a topic.
func (d *daemon) inKafka(topic string) contents {
	var c, batches contents
	client := must(kgo.NewClient(kgo.SeedBrokers(d.broker), kgo.ConsumeTopics(d.topic(topic)), kgo.WithHooks(&batches)))
	var left int64
	must(kadm.NewClient(client).ListEndOffsets(ctx, d.topic(topic))).Each(func(end kadm.ListedOffset) { left += end.Offset })
	for left > 0 {
		fetches := client.PollFetches(ctx)
		check(fetches.Err())
		for r := range fetches.RecordsAll() {
			if left--; record.Header(r, record.ContentTypeHeader) == record.Parquet {
				counts, rows := valuesOf(must(parquet.OpenFile(bytes.NewReader(r.Value), int64(len(r.Value)))).RowGroups()[0])
				c.add(string(r.Key), counts, rows)
				continue
			}
			table := must(must(ipc.NewReader(bytes.NewReader(r.Value))).Read())
			values := table.Column(int(table.NumCols()) - 1)
			c.add(string(r.Key), values.Data().Buffers()[1].Bytes()[:values.Len()*values.DataType().Layout().Buffers[1].ByteWidth], values.Len())
		}
	}
	client.Close()
	c.bytes = batches.bytes
	return c
}

func eachPage(group parquet.RowGroup, column parquet.LeafColumn, visit func(parquet.Page)) {
	pages := group.ColumnChunks()[column.ColumnIndex].Pages()
	defer pages.Close()
	for page, err := pages.ReadPage(); !errors.Is(err, io.EOF); page, err = pages.ReadPage() {
		visit(must(page, err))
		parquet.Release(page)
	}
}

// valuesOf returns a row group's 16-bit counts, or else its floats.
func valuesOf(group parquet.RowGroup) (values []byte, rows int) {
	column, counts := group.Schema().Lookup(topology.CountsColumn)
	if !counts {
		column, _ = group.Schema().Lookup(topology.ValueColumn)
	}
	eachPage(group, column, func(page parquet.Page) {
		typed := page.Data()
		data, _ := typed.Data()
		if counts {
			data = block.Convert(data, topology.Int32, topology.Int16)
		}
		values = append(values, data...)
	})
	return values, int(group.NumRows())
}

// inParquet reads every file of a topic.
func (d *daemon) inParquet(topic string) (c contents) {
	check(filepath.WalkDir(filepath.Join(d.cold, d.topic(topic)), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file, size := must(os.Open(path)), must(entry.Info()).Size()
		c.bytes += size
		for _, group := range must(parquet.OpenFile(file, size)).RowGroups() {
			c.addGroup(group)
		}
		return file.Close()
	}))
	return c
}

func (c *contents) addGroup(group parquet.RowGroup) {
	values, rows := valuesOf(group)
	keys, _ := group.Schema().Lookup("coil_id")
	eachPage(group, keys, func(page parquet.Page) {
		data, size := page.Data(), len(values)/rows
		for indexes := data.Int32(); len(indexes) > 0; {
			run := 1
			for run < len(indexes) && indexes[run] == indexes[0] {
				run++
			}
			c.add(page.Dictionary().Index(indexes[0]).String(), values[:run*size], run)
			values, indexes, rows = values[run*size:], indexes[run:], rows-run
		}
	})
}
