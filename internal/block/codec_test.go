package block_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/arrow/go/v17/arrow/ipc"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/blocktest"
	"github.com/ingestd/ingestd/internal/topology"
)

func throughArrow(t *testing.T, b *block.Block) *block.Block {
	decoded, err := new(block.Decoder).Decode(b.Key, b.AppendArrow([]byte("prefix"))[len("prefix"):])
	testenv.Must(t, err)
	return decoded
}

// throughLibrary has Arrow's own code read a stream and write it again.
func throughLibrary(t *testing.T, stream []byte) []byte {
	reader, err := ipc.NewReader(bytes.NewReader(stream))
	testenv.Must(t, err)
	record, err := reader.Read()
	testenv.Must(t, err)
	var rewritten bytes.Buffer
	writer := ipc.NewWriter(&rewritten, ipc.WithSchema(record.Schema()))
	testenv.Must(t, errors.Join(writer.Write(record), writer.Close()))
	return rewritten.Bytes()
}

func TestArrowsLibraryReadsAndWritesTheSameBlocks(t *testing.T) {
	var decoder block.Decoder
	testenv.Seeds(t, 1000, func(t *testing.T, random *rand.Rand) {
		schema := blocktest.Schema(random)
		for range 3 {
			whole := blocktest.Block(random, schema, 30)
			part := whole.Slice(random.IntN(whole.Rows), whole.Rows)
			decoded, err := decoder.Decode(part.Key, throughLibrary(t, part.AppendArrow(nil)))
			testenv.Must(t, err)
			if got, want := blocktest.Rows(decoded), blocktest.Rows(part); !slices.Equal(got, want) {
				t.Fatalf("got  %q\nwant %q", got, want)
			}
		}
	})
}

func TestAnyPartOfAnyBlockSurvivesArrow(t *testing.T) {
	testenv.Seeds(t, 1000, func(t *testing.T, random *rand.Rand) {
		whole := blocktest.Block(random, blocktest.Schema(random), 30)
		from := random.IntN(whole.Rows)
		to := from + 1 + random.IntN(whole.Rows-from)
		got, want := blocktest.Rows(throughArrow(t, throughArrow(t, whole).Slice(from, to))), blocktest.Rows(whole)[from:to]
		if !slices.Equal(got, want) {
			t.Fatalf("got  %q\nwant %q", got, want)
		}
	})
}

func TestAnEncoderWritesWhatAppendArrowDoes(t *testing.T) {
	testenv.Seeds(t, 1000, func(t *testing.T, random *rand.Rand) {
		var encoder block.Encoder
		whole := blocktest.Block(random, blocktest.Schema(random), 8)
		for range 12 {
			from := random.IntN(whole.Rows)
			part := whole.Slice(from, min(from+1+random.IntN(2), whole.Rows))
			if !bytes.Equal(encoder.Append([]byte("odd"), part), part.AppendArrow([]byte("odd"))) {
				t.Fatalf("they differ on %q", blocktest.Rows(part))
			}
		}
	})
}

func TestAnyCellSurvivesJSON(t *testing.T) {
	testenv.Seeds(t, 1000, func(t *testing.T, random *rand.Rand) {
		b := blocktest.Block(random, blocktest.Schema(random), 10)
		for _, column := range b.Columns {
			for row := range b.Rows {
				text := column.AppendJSON(nil, row)
				if column.Null(row) || bytes.Contains(text, []byte("NaN")) { // JSON has one NaN for all
					continue
				}
				if cell, err := block.AppendFromJSON(nil, &column.Field, text); err != nil || !bytes.Equal(cell, column.Cell(row)) {
					t.Fatalf("%s %x became %s, and then %x: %v", column.TypeName(), column.Cell(row), text, cell, err)
				}
			}
		}
	})
}

func TestConversionsRefuseWhatWouldChangeAValue(t *testing.T) {
	for _, c := range []struct {
		t          topology.Type
		text, want string
	}{
		{topology.Int64, "9007199254740993.0", "9007199254740993"},
		{topology.Int64, "1.0000000000000000001", ""},
		{topology.Int64, "1e-999999999", ""},
		{topology.Int64, "9223372036854775808", ""},
		{topology.Uint64, "1.8e19", "18000000000000000000"},
		{topology.Uint64, "18446744073709551616", ""},
		{topology.Uint8, "-1", ""},
		{topology.Uint8, "-0", "0"},
		{topology.Float64, "100000000000000000000000", "1e+23"},
		{topology.Float64, "9007199254740993", ""},
		{topology.Float64, "1e999", ""},
		{topology.Float32, "7.038531e-26", "7.038531e-26"},
		{topology.Float32, "1e-60", ""},
		{topology.Bool, "1", ""},
		{topology.String, "1", ""},
	} {
		field, got := &topology.Field{Type: c.t}, ""
		if cell, err := block.AppendFromJSON(nil, field, jsontext.Value(c.text)); err == nil {
			got = string(block.AppendCellJSON(nil, field, cell))
		}
		if got != c.want {
			t.Errorf("%s as %s gave %q, want %q", c.text, c.t, got, c.want)
		}
	}
}

func FuzzFromArrow(f *testing.F) {
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 0))
		f.Add(blocktest.Block(random, blocktest.Schema(random), 4).AppendArrow(nil))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		b, err := (&block.Decoder{KeyName: "id"}).Decode("k", stream)
		if err != nil {
			return
		}
		copied := block.New(b.Schema, b.Series)
		copied.Append(b)
		if got, want := len(blocktest.Rows(copied.Sorted())), b.Rows; got != want {
			t.Fatalf("%d rows became %d", want, got)
		}
	})
}
