package export

import (
	"archive/zip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/correction"
	"github.com/ingestd/ingestd/internal/wire/tabular"
)

// Write streams the export as a zip file. If it fails partway, that has no directory, and so no reader opens it.
func (e *Export) Write(ctx context.Context, out io.Writer) error {
	archive := zip.NewWriter(out)
	add := func(name string) (io.Writer, error) {
		return archive.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Store, Modified: time.Now()}) // Parquet is compressed already
	}
	for _, file := range e.Files {
		member, err := add(file.Name)
		if err == nil {
			err = e.writeFile(ctx, member, file)
		}
		if err != nil {
			return err
		}
	}
	made := e.engine.Corrections.Of(e.Machine).Log.All()
	for _, id := range slices.Sorted(maps.Keys(e.shaped)) {
		e.Corrections = append(e.Corrections, made[id-1].Listed())
	}
	member, err := add(ManifestName)
	if err != nil {
		return err
	}
	encoder := json.NewEncoder(member)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(e.Manifest); err != nil {
		return err
	}
	return archive.Close()
}

func (e *Export) writeFile(ctx context.Context, out io.Writer, file *File) error {
	result, err := e.engine.Plan(ctx, file.query)
	if err != nil {
		return err
	}
	defer result.Close()
	e.note(result.Doubts)
	file.Fields, file.Corrections = result.Fields(), append([]correction.ID{}, result.Corrections...)
	format, _ := tabular.Find("parquet", false) // which is one
	newWriter, sum := format.NewWriter, sha256.New()
	format.NewWriter = func(out io.Writer, layout *block.Table) tabular.Writer {
		return rowCounter{newWriter(out, layout), file}
	}
	err = result.Write(io.MultiWriter(out, sum, byteCounter{file}), format)
	file.SHA256 = hex.EncodeToString(sum.Sum(nil))
	return err
}

type rowCounter struct {
	tabular.Writer
	file *File
}

func (c rowCounter) Write(table *block.Table) error {
	c.file.Rows += int64(table.Rows)
	return c.Writer.Write(table)
}

type byteCounter struct{ file *File }

func (c byteCounter) Write(data []byte) (int, error) {
	c.file.Bytes += int64(len(data))
	return len(data), nil
}
