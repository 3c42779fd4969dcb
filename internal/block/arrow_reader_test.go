package block_test

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/ipc"
	"github.com/apache/arrow/go/v17/arrow/memory"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
)

func TestRowsThatTakeNoBytesAreRefused(t *testing.T) {
	const rows = 1 << 20
	flags := array.NewBooleanBuilder(memory.DefaultAllocator)
	flags.AppendValues(make([]bool, rows), nil)
	for name, c := range map[string]struct {
		columns []arrow.Array
		refused bool
	}{
		"no columns":             {nil, true},
		"a column of nulls":      {[]arrow.Array{array.NewNull(rows)}, true},
		"a compressed bit a row": {[]arrow.Array{array.NewNull(rows), flags.NewArray()}, false},
	} {
		var fields []arrow.Field
		for _, column := range c.columns {
			fields = append(fields, arrow.Field{Name: column.DataType().Name(), Type: column.DataType()})
		}
		var stream bytes.Buffer
		schema := arrow.NewSchema(fields, nil)
		writer := ipc.NewWriter(&stream, ipc.WithSchema(schema), ipc.WithZstd())
		testenv.Must(t, errors.Join(writer.Write(array.NewRecord(schema, c.columns, rows)), writer.Close()))

		reader, err := block.NewArrowReader(&stream, 16*rows)
		testenv.Must(t, err)
		for err == nil {
			_, err = reader.Next()
		}
		if c.refused && !strings.Contains(err.Error(), "no values") || !c.refused && !errors.Is(err, io.EOF) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
