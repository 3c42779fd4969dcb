// Package coldfile is the layout of the cold tier: the names of its files, their columns and their footers.
package coldfile

import (
	"context"
	"fmt"
	"hash/crc32"
	"path"
	"strconv"
	"strings"

	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/block"
)

// Version is the format of the files and their footers, described in docs/formats.md.
const Version = 2

// Keys of a file's metadata.
const (
	versionKey  = "ingestd.format"
	schemaKey   = "ingestd.schema"
	progressKey = "ingestd.progress"
	indexKey    = "ingestd.index"
	sumKey      = "ingestd.crc32c"
)

// checksum covers the footer's metadata, which Parquet's page checksums do not: one flipped digit here could rescale a
// series, or drop samples as repeats.
func checksum(schema, progress string, index []byte) string {
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	sum.Write([]byte(schema + progress))
	sum.Write(index)
	return strconv.FormatUint(uint64(sum.Sum32()), 10)
}

const (
	folderPattern = "p%d"
	filePattern   = "%010d.parquet"
)

// index lets a reader find a series, and spares it the constant columns.
type index struct {
	Series []block.Series `json:"series"`
	// Each run is: row group, series, rows, first time, last time.
	Runs [][5]int64 `json:"runs"`
}

// Ref is one file of the store.
type Ref struct {
	Topic     string `json:"-"`
	Partition int32  `json:"-"`
	Number    int64  `json:"number"`
	Size      int64  `json:"size"`
}

// Folder is the name of the folder of the file's partition.
func (r Ref) Folder() string { return path.Join(r.Topic, fmt.Sprintf(folderPattern, r.Partition)) }

// Name is the file's name in the store.
func (r Ref) Name() string { return NameIn(r.Folder(), r.Number) }

// NameIn returns the name of the file with a number in a partition's folder.
func NameIn(folder string, number int64) string {
	return path.Join(folder, fmt.Sprintf(filePattern, number))
}

// ParseName undoes Name, and reports whether a name is that of a partition's file.
func ParseName(name string) (ref Ref, ok bool) {
	topic, rest, _ := strings.Cut(name, "/")
	ref.Topic = topic
	_, err := fmt.Sscanf(rest, folderPattern+"/"+filePattern, &ref.Partition, &ref.Number)
	return ref, err == nil && ref.Name() == name
}

// List returns the files of a partition, from a number on.
func List(ctx context.Context, store coldstore.Store, topic string, partition int32, from int64) ([]Ref, error) {
	ref, after := Ref{Topic: topic, Partition: partition}, ""
	if from > 0 {
		after = fmt.Sprintf(filePattern, from-1)
	}
	entries, err := store.List(ctx, ref.Folder(), after)
	var refs []Ref
	for _, entry := range entries {
		if _, err := fmt.Sscanf(entry.Name, filePattern, &ref.Number); err == nil && entry.Name == path.Base(ref.Name()) {
			ref.Size = entry.Size
			refs = append(refs, ref)
		}
	}
	return refs, err
}

// Partitions returns the partitions of a topic that have files.
func Partitions(ctx context.Context, store coldstore.Store, topic string) ([]int32, error) {
	entries, err := store.List(ctx, topic, "")
	var partitions []int32
	for _, entry := range entries {
		var partition int32
		if _, err := fmt.Sscanf(entry.Name, folderPattern, &partition); err == nil && entry.Name == fmt.Sprintf(folderPattern, partition) {
			partitions = append(partitions, partition)
		}
	}
	return partitions, err
}
